#pragma once

#include "capture/protocol/birth.hpp"
#include "capture/supervisor/code_store.hpp"
#include "capture/supervisor/guest_channel.hpp"
#include "capture/supervisor/ignore_filter.hpp"
#include "capture/supervisor/memory_tracker.hpp"
#include "capture/supervisor/snapshot_set.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// The places where one process made NaNs and infinities. Their operators are run again only once
/// the process has ended, so that the GPU's memory is not taken from it.
class Birthplaces {
 public:
  Birthplaces(const CaptureSettings& settings, const GuestProcess& process, CodeStore& code,
              SnapshotSet& snapshots, CaptureLog& log);

  /// Reads the copies of its inputs from the guest, which waits for a reply.
  void add(Birth birth, AllocationTable& table, GuestChannel& guest);
  void update_operator(const Operator& step);
  void set_tally(const Json& tally) { tally_ = tally; }

  /// Reports them all. With `may_save`, it first runs each operator again and saves it.
  void conclude(bool may_save);

 private:
  struct Place {
    Birth birth;
    /// The operator's launches, each with the memory from before the first.
    std::vector<RecordedLaunch> launches;
  };
  enum class Trial { NotRun, Repeated, NotRepeated, OnlyFilled, WroteInteger };

  void save_inputs(Place& place, AllocationTable& table, GuestChannel& guest);
  bool is_deliberate(const Birth& birth);
  Trial run_again(Place& place, Birthplace& result);
  void save(Place& place, std::size_t guilty, Birthplace& result);
  std::uint64_t count_of(const Birth& birth) const;
  Finding counted_finding(const Birth& birth) const;

  const CaptureSettings& settings_;
  const GuestProcess& process_;
  CodeStore& code_;
  SnapshotSet& snapshots_;
  CaptureLog& log_;
  IgnoreFilter ignored_;
  BufferNames names_;
  std::vector<Place> places_;
  std::uint64_t saved_bytes_ = 0;
  std::size_t announced_ = 0;
  std::map<int, std::uint64_t> written_launches_;  ///< By device.
  Json tally_ = Json::object();
};

}  // namespace ptxstep
