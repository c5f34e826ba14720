#include "capture/guest/operator_work.hpp"

#include "capture/frameworks/common/collective_results.hpp"
#include "capture/frameworks/common/collectives.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

const std::string* OperatorWork::name() const {
  return record->name() ? record->name() : launches.front().call.identity.name;
}

std::string OperatorWork::display_name() const {
  return record->name() ? *name() : ptxstep::display_name(*name());
}

bool OperatorWork::can_be_followed() const {
  // A collective's stream runs beside the program's.
  return !has_several_streams && !record->has_wrapper() &&
         (launches.empty() || !is_collective(*launches.back().call.identity.name)) &&
         (!record->is_one_launch() || !record->entries().empty());
}

void RunningOperators::add_launch(const std::shared_ptr<GpuStream>& stream, Submission launch,
                                  bool is_captured) {
  const std::lock_guard lock(mutex_);
  OperatorWork& work = running_[launch.caller.op.get()];
  work.has_several_streams =
      !work.launches.empty() && (work.has_several_streams || work.stream->handle != stream->handle);
  work.record = launch.caller.op;
  work.stream = stream;
  work.is_captured = is_captured;
  work.launches.push_back(std::move(launch));
}

void RunningOperators::add_transfer(const std::shared_ptr<OperatorRecord>& record,
                                    const std::shared_ptr<GpuStream>& stream, bool is_copy,
                                    bool is_captured) {
  const std::lock_guard lock(mutex_);
  OperatorWork& work = running_[record.get()];
  work.has_copy = work.has_copy || is_copy;
  if (work.launches.empty()) {
    work.has_several_streams =
        work.has_several_streams || (work.stream && work.stream->handle != stream->handle);
    work.record = record;
    work.stream = stream;
    work.is_captured = is_captured;
  }
}

std::shared_ptr<const OperatorWork> RunningOperators::take(const OperatorRecord& record) {
  const std::lock_guard lock(mutex_);
  auto node = running_.extract(&record);
  return node ? std::make_shared<const OperatorWork>(std::move(node.mapped())) : nullptr;
}

bool RunningOperators::is_captured(const OperatorRecord& record) const {
  const std::lock_guard lock(mutex_);
  const auto found = running_.find(&record);
  return found != running_.end() && found->second.is_captured;
}

bool RunningOperators::has_collective() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(running_,
                             [](const auto& each) { return is_call_of_collective(*each.first); });
}

void RunningOperators::count_missed(const std::string& name) {
  const std::lock_guard lock(mutex_);
  ++missed_[name];
}

std::map<std::string, std::uint64_t> RunningOperators::missed() const {
  const std::lock_guard lock(mutex_);
  return missed_;
}

CUdeviceptr ScanScratch::take(const OperatorWork& work, std::uint64_t size) {
  const auto take_new = [&](std::uint64_t bytes) -> CUdeviceptr {
    return bytes > end_ - next_ ? 0 : std::exchange(next_, next_ + bytes);
  };
  if (work.is_captured) {
    return take_new(size);
  }
  CUdeviceptr& scratch = by_stream_[work.stream.get()];
  scratch = scratch != 0 ? scratch : take_new(size_for_a_stream_);
  return scratch;
}

}  // namespace ptxstep
