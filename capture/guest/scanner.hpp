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

  /// Enqueues the scans, and returns whether it could. Throws DriverError if the GPU has faulted.
  bool follow(const std::shared_ptr<const OperatorWork>& work);
  /// For an operator that gave the GPU nothing to do, or nothing that the options choose.
  void pass_over(OperatorRecord& record);
  /// The same for one that is known to have written its outputs.
  void pass_over_written(const OperatorRecord& record);
  /// Something may have written any storage unseen, so the next outputs must all be read.
  void forget_bounds() { ++epoch_; }

  struct Report {
    Birth birth;
    const GpuContext* context = nullptr;
    std::shared_ptr<OperatorRecord> record;
    std::uint64_t copy_end = 0;
  };
  /// The births that have not been taken yet, in order. Release each when its inputs are read.
  std::vector<Report> take_births();
  void release(const Report& report);
  /// How often each birth has recurred.
  Json tally();

 private:
  /// What a birth at one scan would need.
  struct Run {
    std::shared_ptr<const OperatorWork> work;
    std::vector<PlannedCopy> copies;
    std::uint64_t copy_bytes = 0;
    bool has_unknown_past = false;
  };
  struct Sighted {
    const GpuContext* context = nullptr;
    std::uint32_t site = 0;
    Sighting kind = Sighting::NanBorn;
    SightingRecord record;
    std::unique_ptr<const Run> run;  ///< Null if newer runs had pushed it out.
  };
  struct Launchable {
    PlannedScan scan;
    ScanHeader header;
  };
  using SiteKey =
      std::tuple<const std::string*, const CallSite*, const std::string*, const CallSite*>;

  // The caller of these holds the lock.
  ScanContext::Storage* storage_at(DeviceAddress start, const GpuContext& context,
                                   ScanContext& scans) const;
  void add_tensors_in_parameters(OperatorRecord& record, const Submission& launch);
  void note_storages(const OperatorRecord& record, bool has_run);
  std::optional<std::vector<Launchable>> plan(const std::shared_ptr<const OperatorWork>& work);
  std::uint32_t site_of(const OperatorWork& work);
  std::uint64_t remember(Run run);
  void collect_sightings();

  Birth describe(const Sighted& sighted, std::uint64_t id);

  const Watch& watch_;
  const MemoryMap& memory_;
  const LaunchDescriber& describer_;

  std::atomic<std::uint64_t> epoch_ = 1;
  mutable std::mutex mutex_;
  std::map<const GpuContext*, ScanContext*> contexts_;
  std::map<SiteKey, std::uint32_t> site_numbers_;
  std::map<std::array<std::string, 4>, std::uint32_t> site_numbers_by_line_;
  std::vector<Operator> sites_{1};  ///< By number, with no tensors.

  std::uint64_t next_serial_ = 0;
  std::deque<Run> recent_runs_;  ///< Those just before `next_serial_`.
  std::deque<Run> captured_runs_;

  std::set<std::tuple<const GpuContext*, std::uint32_t, Sighting>> known_;
  std::vector<Sighted> sighted_;  ///< A birth's id is its place here.
  std::size_t taken_ = 0;
  bool has_grad_scaler_ = false;
};

}  // namespace ptxstep
