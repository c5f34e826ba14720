#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/finding.hpp"
#include "base/geometry.hpp"
#include "ptx/exec/memory.hpp"
#include "ptx/exec/special_registers.hpp"
#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Whether the CPU gives that GPU's bits where the ISA leaves rounding open. Zero is no GPU at all.
constexpr bool is_measured_architecture(int architecture) {
  return architecture == 0 || architecture == 90;
}

struct LoweringOptions {
  bool contract = true;   ///< Fuse unrounded multiplies and adds, as ptxas does by default.
  bool observed = false;  ///< Keep each instruction whole, and say what it uses.
  int architecture = 0;   ///< That laid out the parameters: see parameter_offsets.
  /// The GPU whose results these are to be compared with.
  int modelled_architecture = 0;

  bool has_measured_model() const { return is_measured_architecture(modelled_architecture); }
};

struct LoweredKernel;

/// One kernel and all that it calls, lowered once. It does not refer to its module afterwards.
class Program {
 public:
  /// Throws UnsupportedError for anything that the kernel can reach and the CPU cannot run, and
  /// InputError for PTX that is not valid.
  Program(const Module& module, std::string_view kernel, LoweringOptions options = {});

  const LoweredKernel& lowered() const { return *lowered_; }

 private:
  std::shared_ptr<const LoweredKernel> lowered_;
};

struct LaunchInput {
  Dim3 grid;  ///< In blocks, even for a kernel marked .blocksareclusters.
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  std::optional<Dim3> cluster;
  bool cooperative = false;
  ByteSpan parameters;
  std::uint32_t multiprocessors = default_multiprocessors;  ///< Of the GPU to imitate.
};

class Observer;

struct RunOptions {
  unsigned threads = 0;  ///< Zero for all cores.
  std::optional<double> timeout_seconds;
  std::uint64_t seed = 0;        ///< Any but zero picks a random schedule, the same each time.
  std::vector<Dim3> blocks;      ///< If there are any, only their clusters run.
  Observer* observer = nullptr;  ///< The program must have been lowered to be observed.
  /// Those before it are taken to have run, for an observer that resumes a launch.
  std::uint64_t first_cluster = 0;
};

struct RunResult {
  std::optional<Finding> fault;
  std::uint32_t access_bytes = 0;  ///< Of a faulting access.
  std::string printed;             ///< By the device's printf.
  /// The distinct ones that ran, such as "ex2.approx.f32".
  std::vector<std::string> approximate_instructions;
  /// The result may depend on the order of atomics: a float's was rounded, or a result was used.
  bool used_atomics = false;
  std::uint64_t thread_instructions = 0;
};

/// Runs a launch to its end or its first fault. Throws InputError for a launch that a GPU would
/// refuse, and UnsupportedError for one that the CPU cannot run faithfully.
RunResult run(const Program& program, const LaunchInput& launch, GlobalMemory& memory,
              const RunOptions& options = {});

}  // namespace ptxstep::ptx
