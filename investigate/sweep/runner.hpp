#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/progress.hpp"
#include "investigate/sweep/results.hpp"
#include "investigate/sweep/table.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep::sweep {

/// The launch with other PTX, and no source.
Launch with_ptx(Launch launch, const std::string& ptx, Blob binary = {});

/// False for a NaN, assertion, trap or hang. Those are compared like any other result, since
/// rounding alone can make a NaN or fail an assertion.
bool leaves_result_undefined(const Finding& finding);

/// Runs settings on the GPU and the CPU, and enters their results in a table.
class Runner {
 public:
  /// Builds a setting's launch. If it throws, the message becomes the row's `reason`.
  using Builder = std::function<Launch()>;

  /// Throws if the options name a GPU and it is not there. Each GPU row runs `repeat` times.
  Runner(const RecordedLaunch& recorded, const DeviceInfo& recorded_on, DeviceOptions options,
         std::uint64_t repeat, Results& results, Table& table);

  /// Returns null if there is no GPU.
  Device* gpu() const { return gpu_.get(); }

  void run(const Setting& setting, const Builder& build);
  void leave_out(const Setting& setting, std::string reason, bool has_failed);
  /// Runs the checkers on the PTX of a row that has run, unless that PTX was checked already.
  /// Returns their caveats about what they could not check.
  std::vector<std::string> check(std::size_t row);
  /// The first NaN or infinity that the checkers saw produced in the first PTX that they checked.
  const std::optional<Finding>& first_nan() const { return first_nan_; }
  /// Runs a launch on the CPU, outside the table. Nothing if it does not run to its end.
  std::optional<Outcome> run_trial(const Launch& launch);

 private:
  /// Tells a launch that never ends from one that is slow under some setting.
  struct Clock {
    double limit = 0;
    std::optional<double> fastest;  ///< The shortest time of a finished run, in seconds.
  };

  Outcome run_timed(Device& device, const Launch& launch, Clock& clock);
  void run_on_gpu(const Launch& launch, Row& row);
  std::size_t run_on_cpu(const Launch& launch, bool is_shuffled);
  void note_nondeterminism(const Outcome& outcome);

  DeviceOptions options_;
  std::uint64_t repeat_;
  Results& results_;
  Table& table_;
  std::unique_ptr<Device> gpu_;
  Clock gpu_clock_;
  Clock cpu_clock_;
  bool has_hung_ = false;
  std::string cpu_too_slow_;  ///< Why the CPU timed out. Once set, the CPU is not tried again.
  /// Cached by the kernel's instructions, since most options change nothing in most kernels.
  std::map<std::string, std::size_t> cpu_results_;
  std::map<std::string, CheckedBuild> checked_;
  std::optional<Finding> first_nan_;
  std::uint64_t shuffles_ = 0;
  Progress progress_{"sweeping", 0, "setting"};
};

}  // namespace ptxstep::sweep
