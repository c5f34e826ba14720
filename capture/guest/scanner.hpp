#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "capture/guest/scan_context.hpp"
#include "capture/guest/submission.hpp"
#include "capture/protocol/birth.hpp"

namespace ptxstep {

/// Follows each operator with a scan of what it wrote, and collects what the scans have seen. It
/// never waits for the GPU. Safe from any thread.
class Scanner {
 public:
  Scanner(const Watch& watch, const MemoryMap& memory, const LaunchDescriber& describer)
      : watch_(watch), memory_(memory), describer_(describer) {}

  /// Loading a kernel may wait for those that run, so call this before the context's first launch.
  void prepare(const GpuContext& context);
  bool has_kernel(CUfunction function) const;

  /// These note the work of an operator that is running. The launch has its parameters.
  void add_launch(const std::shared_ptr<GpuStream>& stream, Submission launch, bool is_captured);
  void add_transfer(const OperatorRecord& record, const std::shared_ptr<GpuStream>& stream,
                    bool is_copy, bool is_captured);
  void count_unscanned(const std::string& name);

  /// Enqueues the scans. Throws DriverError if the GPU has faulted.
  void on_operator_ended(const std::shared_ptr<OperatorRecord>& record);

  struct Report {
    Birth birth;
    const GpuContext* context = nullptr;
    std::shared_ptr<OperatorRecord> record;
    std::uint64_t copy_end = 0;
  };
  /// The births that have not been taken yet, in order. Release each when its inputs are read.
  std::vector<Report> take_births();
  void release(const Report& report);
  /// How often each birth has recurred, and what was not scanned.
  Json tally();

 private:
  struct Work {
    std::shared_ptr<GpuStream> stream;
    std::vector<Submission> launches;
    bool has_several_streams = false;
    bool has_copy = false;
    bool is_captured = false;
  };
  /// What a birth at one scan would need.
  struct Run {
    std::shared_ptr<OperatorRecord> record;
    std::shared_ptr<const Work> work;
    std::vector<PlannedCopy> copies;
    std::uint64_t copy_bytes = 0;
    bool has_unknown_past = false;
  };
  struct Sighted {
    const GpuContext* context = nullptr;
    std::uint32_t site = 0;
    Sighting kind = Sighting::NanBorn;
    SightingRecord record;
    std::optional<Run> run;
  };
  struct Launchable {
    PlannedScan scan;
    ScanHeader header;
  };
  using SiteKey =
      std::tuple<const std::string*, const CallSite*, const std::string*, const CallSite*>;

  // The caller of these holds the lock.
  Work& work_of(const OperatorRecord& record, const std::shared_ptr<GpuStream>& stream);
  std::optional<std::uint64_t> lifetime_of(DeviceAddress start, const GpuContext& context) const;
  void add_tensors_in_parameters(OperatorRecord& record, const Submission& launch);
  void note_storages(const OperatorRecord& record);
  std::optional<std::vector<Launchable>> plan(const std::shared_ptr<OperatorRecord>& record,
                                              const std::shared_ptr<const Work>& work);
  std::uint32_t site_of(OperatorRecord& record, const std::string* name);
  std::uint64_t remember(Run run);
  void collect_sightings();

  Birth describe(const Sighted& sighted, std::uint64_t id);

  const Watch& watch_;
  const MemoryMap& memory_;
  const LaunchDescriber& describer_;

  std::mutex setup_mutex_;
  mutable std::mutex mutex_;
  std::map<const GpuContext*, ScanContext*> contexts_;
  std::map<const OperatorRecord*, Work> running_;
  std::map<SiteKey, std::uint32_t> site_numbers_;
  std::vector<Operator> sites_{1};  ///< By number, with no tensors.

  std::uint64_t next_serial_ = 0;
  std::deque<Run> recent_runs_;  ///< Those just before `next_serial_`.
  std::deque<Run> captured_runs_;

  std::set<std::tuple<const GpuContext*, std::uint32_t, Sighting>> known_;
  std::vector<Sighted> sighted_;  ///< A birth's id is its place here.
  std::size_t taken_ = 0;
  std::map<std::string, std::uint64_t> unscanned_;
  bool has_grad_scaler_ = false;
};

}  // namespace ptxstep
