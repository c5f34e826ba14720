#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "snapshot/model/device_info.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

class PatchedKernel;

/// How PTX is made into machine code.
struct AssemblyOptions {
  int level = 3;               ///< The optimisation level.
  unsigned max_registers = 0;  ///< For each thread; 0 leaves it to the assembler.
};

/// What came of running a launch again.
struct Reruns {
  std::uint64_t same = 0;            ///< How many runs in a row gave the first run's result.
  std::optional<Outcome> different;  ///< The run that followed them, if it did not.
  /// The time of all the runs and their comparisons, if the device compared them itself.
  std::optional<double> milliseconds;
};

/// Turns a launch into an outcome.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  /// Returns `code` if this device can run it, or else a build from its PTX or source, and adds a
  /// note that says so. Throws UnsupportedError if neither works.
  virtual std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                            std::vector<std::string>& notes) = 0;

  /// Throws, without running the launch, if this device is known to be unable to run it.
  virtual void check(const Launch& launch) = 0;

  /// The cubin that a GPU's driver makes of PTX. Throws UnsupportedError with the driver's log.
  virtual Blob assemble(const std::string& /*ptx*/, const AssemblyOptions& /*options*/) {
    throw UnsupportedError("only a GPU's driver makes machine code");
  }

  /// Whether the device runs the checkers. If so, look_ahead gets all launches before any runs.
  virtual bool runs_checkers() const { return false; }
  virtual void look_ahead(const Launch& /*launch*/) {}

  /// Runs a launch whose code has been adapted. A fault or a hang is an outcome, not an error.
  virtual Outcome run(const Launch& launch) = 0;

  /// Runs the launch that has just given `first` up to `count` more times, each from the same
  /// inputs, until a run leaves other memory or ends otherwise. It may stop sooner, after one run.
  virtual Reruns rerun(const Launch& launch, const Outcome& first, std::uint64_t /*count*/) {
    Outcome later = run(launch);
    const bool is_same = later.fault || first.fault
                             ? later.fault && first.fault && later.fault->kind == first.fault->kind
                             : later.changed == first.changed;
    return is_same ? Reruns{.same = 1} : Reruns{.different = std::move(later)};
  }

  /// Adds what `run` could not say of a fault, if there was one. It may run the launch again, and
  /// takes a while.
  virtual void explain_fault(const Launch& /*launch*/, Outcome& /*outcome*/) {}

  /// Calls `work` with the launch's kernel patched. `fault` is how a plain run ends. Throws Error.
  virtual void with_patches(const Launch& /*launch*/, std::optional<FindingKind> /*fault*/,
                            const std::function<void(PatchedKernel&)>& /*work*/) {
    throw UnsupportedError("only a GPU runs machine code");
  }
};

struct DeviceOptions {
  std::string name = "auto";  ///< auto, cpu, gpu or gpu:N.
  unsigned threads = 0;       ///< For the CPU; 0 is all cores.
  /// How long one launch may take before it counts as a hang.
  std::optional<double> timeout_seconds;

  bool check = false;
  // Only the CPU can do these.
  std::uint64_t seed = 0;    ///< A nonzero seed picks a random schedule.
  std::vector<Dim3> blocks;  ///< If not empty, only these blocks run.
  bool strict = false;       ///< The check tolerates no idiom that the ISA forbids.
  int model = 0;             ///< The architecture to imitate, if not the recording GPU's.
};

}  // namespace ptxstep
