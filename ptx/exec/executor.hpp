#pragma once

#include <memory>
#include <string_view>

#include "ptx/exec/machine/launch.hpp"
#include "ptx/exec/memory/memory.hpp"
#include "ptx/exec/program/lowering_options.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

struct LoweredKernel;

/// A kernel and the functions that it calls, lowered once. It keeps no reference to the module.
class Program {
 public:
  /// Throws UnsupportedError for anything that the kernel can reach and the CPU cannot run, and
  /// InputError for PTX that is not valid.
  Program(const Module& module, std::string_view kernel, LoweringOptions options = {});

  const LoweredKernel& lowered() const { return *lowered_; }

 private:
  std::shared_ptr<const LoweredKernel> lowered_;
};

/// Returns how many host threads `run` would use. Throws for a launch that `run` would refuse.
std::uint64_t thread_count(const Program& program, const LaunchInput& launch,
                           const RunOptions& options);

/// Runs a launch to its end or its first fault. Throws InputError for a launch that a GPU would
/// refuse, and UnsupportedError for one that the CPU cannot run faithfully.
RunResult run(const Program& program, const LaunchInput& launch, GlobalMemory& memory,
              const RunOptions& options = {});

}  // namespace ptxstep::ptx
