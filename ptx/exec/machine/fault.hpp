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

/// Returns the op to report: the site's own, or if that is in a library function, the call in the
/// user's code that led there, when there is one.
const Op& users_op(const Site& site);

/// A finding with its block, thread and lines filled in.
Finding finding_at(const Site& site, FindingKind kind, std::string message);

[[noreturn]] void raise_fault(const Site& site, FindingKind kind, std::string message);

/// Throws UnsupportedError, for a limit of the CPU that shows only at run time.
[[noreturn]] void refuse_at(const Site& site, std::string_view cause);

}  // namespace ptxstep::ptx
