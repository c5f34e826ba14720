#include "capture/supervisor/snapshot_set.hpp"

#include <algorithm>

namespace ptxstep {

fs::path SnapshotSet::claim_folder(int device) const {
  std::string suffix = process_.rank ? fmt::format(".rank{}", *process_.rank) : "";
  // A process keeps its pid across exec, so even this name may be taken.
  const std::string own = fmt::format("{}.pid{}.gpu{}", suffix, process_.id, device);
  for (int attempt = 1; !log_.claim(suffix); ++attempt) {
    suffix = attempt == 1 ? own : fmt::format("{}.{}", own, attempt);
  }
  return settings_.snapshot.string() + suffix;
}

SnapshotWriter& SnapshotSet::writer(int device) {
  if (const auto found = writers_.find(device); found != writers_.end()) {
    return found->second;
  }
  const Origin origin{.command = "capture",
                      .arguments = settings_.program,
                      .device = devices_[device],
                      .toolkit = process_.toolkit};
  SnapshotWriter& made =
      writers_.try_emplace(device, claim_folder(device), origin, settings_.overwrite).first->second;
  made.set_budget(settings_.budget);
  log_.update([&](CaptureResult& result) { result.snapshots.push_back(made.folder()); });
  for (const std::string& text : omissions_) {
    made.add_note(text);
  }
  for (const std::string& text : remarks_) {
    made.add_remark(text);
  }
  return made;
}

void SnapshotSet::note_omission(const std::string& text) {
  if (omissions_.insert(text).second) {
    log_.warn(text);
    for (auto& [device, open] : writers_) {
      open.add_note(text);
    }
  }
}

void SnapshotSet::add_remark(const std::string& text) {
  if (remarks_.insert(text).second) {
    for (auto& [device, open] : writers_) {
      open.add_remark(text);
    }
  }
}

void SnapshotSet::abandon() {
  // An unfinished snapshot that was to replace another stays beside it, under its temporary name.
  for (const auto& entry : writers_) {
    const SnapshotWriter& open = entry.second;
    if (open.current_folder() == fs::weakly_canonical(open.folder())) {
      continue;
    }
    log_.update([&](CaptureResult& result) {
      std::ranges::replace(result.snapshots, open.folder(), open.current_folder());
      for (Failure& failure : result.failures) {
        if (failure.snapshot == open.folder()) {
          failure.snapshot = open.current_folder();
        }
      }
    });
  }
  writers_.clear();
}

void SnapshotSet::finish() {
  for (auto& [device, open] : writers_) {
    open.finish();
  }
  writers_.clear();
}

}  // namespace ptxstep
