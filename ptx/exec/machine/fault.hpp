#pragma once

#include <string>

#include "base/error.hpp"
#include "base/finding.hpp"
#include "ptx/exec/machine/state.hpp"

namespace ptxstep::ptx {

/// Carries a kernel's fault out of the interpreter. It never leaves `run`.
struct Fault : std::exception {
  explicit Fault(Finding what, std::uint32_t bytes = 0)
      : finding(std::move(what)), access_bytes(bytes) {}

  Finding finding;
  std::uint32_t access_bytes;
};

/// One thread at one op.
struct Site {
  const Op& op;
  Warp& warp;
  unsigned lane;
};

/// The op itself, unless that is in a library's function and a call that led to it is the user's.
const Op& users_op(const Site& site);

/// A finding with its block, thread and lines filled in.
Finding finding_at(const Site& site, FindingKind kind, std::string message);

[[noreturn]] void raise_fault(const Site& site, FindingKind kind, std::string message);

/// For what only a run can show to be beyond the CPU.
[[noreturn]] void refuse_at(const Site& site, std::string_view cause);

}  // namespace ptxstep::ptx
