#include "capture/inject/snapshot_set.hpp"

#include <csignal>

#include <sys/resource.h>
#include <unistd.h>

#include "base/text.hpp"
#include "capture/record/job.hpp"

namespace ptxstep {

SnapshotSet::SnapshotSet(const fs::path& control_folder)
    : control_(control_folder), settings_(control_.read_settings()) {
  // Going past the limit on a file's size would end the program with a signal.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0) {
    settings_.budget = std::min<std::uint64_t>(settings_.budget, limit.rlim_cur);
  }
  control_.post(CaptureEventKind::Attached, "");
}

void SnapshotSet::add_device(int device, const DeviceInfo& info) {
  const std::lock_guard lock(mutex_);
  devices_[device] = info;
}

fs::path SnapshotSet::claim_folder(int device) const {
  const auto rank = rank_in_job();
  std::string suffix = rank ? fmt::format(".rank{}", *rank) : "";
  if (!control_.claim("snapshot" + suffix)) {
    suffix += fmt::format(".pid{}.gpu{}", ::getpid(), device);
  }
  return settings_.snapshot.string() + suffix;
}

SnapshotWriter& SnapshotSet::writer(int device) {
  const std::lock_guard lock(mutex_);
  if (const auto found = writers_.find(device); found != writers_.end()) {
    return found->second;
  }
  const fs::path folder = claim_folder(device);
  const Origin origin{.command = "capture",
                      .arguments = settings_.program,
                      .device = devices_[device],
                      .toolkit = toolkit_};
  SnapshotWriter& made =
      writers_.try_emplace(device, folder, origin, settings_.overwrite).first->second;
  made.set_budget(settings_.budget);
  control_.post(CaptureEventKind::Snapshot, folder);
  for (const std::string& text : omissions_) {
    made.add_note(text);
  }
  for (const std::string& text : remarks_) {
    made.add_remark(text);
  }
  return made;
}

void SnapshotSet::warn(const std::string& text) {
  fmt::print(stderr, "ptxstep: warning: {}\n", printable(text));
  control_.post(CaptureEventKind::Warning, text);
}

void SnapshotSet::note_omission(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (omissions_.insert(text).second) {
    warn(text);
    for (auto& [device, open] : writers_) {
      open.add_note(text);
    }
  }
}

void SnapshotSet::add_remark(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (remarks_.insert(text).second) {
    for (auto& [device, open] : writers_) {
      open.add_remark(text);
    }
  }
}

void SnapshotSet::announce_failure(int device) {
  control_.post(CaptureEventKind::Fault, writer(device).folder());
}

void SnapshotSet::stop_for(const Finding& finding) {
  stopped_ = true;
  if (finding.kind == FindingKind::Hang) {
    ::kill(::getpid(), SIGKILL);
  }
}

void SnapshotSet::give_up(std::string_view reason) {
  const std::lock_guard lock(mutex_);
  if (stopped_.exchange(true)) {
    return;
  }
  warn(fmt::format("recording has stopped, and the program goes on: {}", reason));
  for (auto& [device, open] : writers_) {
    control_.post(CaptureEventKind::Abandoned, open.folder());
  }
}

}  // namespace ptxstep
