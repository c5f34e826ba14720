#include "capture/frameworks/common/collective_results.hpp"

#include <algorithm>

#include "capture/frameworks/common/collectives.hpp"

namespace ptxstep {
namespace {

/// Some results are never used, such as a barrier's. Every operator searches all that are kept.
constexpr std::size_t max_kept_results = 512;

}  // namespace

bool is_call_of_collective(const OperatorRecord& record) {
  return record.name() != nullptr && starts_collective(*record.name());
}

bool is_copy_by_a_library(const OperatorRecord& record) {
  return record.place().site == nullptr && record.place().forward == nullptr &&
         record.name() != nullptr && *record.name() == "aten::copy_";
}

std::optional<PoolTime> CollectiveResults::birth_of_block_at(const ByteRange& storage) const {
  const std::optional<PoolRange> block = pools_.block_at({storage.begin});
  return block ? std::optional(block->born) : std::nullopt;
}

CollectiveResults::Results CollectiveResults::add(const OperatorRecord& collective) {
  const HostLine line = host_line_of(collective.place()).value_or(HostLine());
  const std::lock_guard lock(mutex_);
  const std::uint64_t call = ++calls_by_line_[{collective.name(), line.file, line.line}];
  // This collective may be writing them already.
  auto [displaced, lost] = take_overlapped_by(collective);
  displaced.insert(displaced.end(), lost.begin(), lost.end());
  for (const OperatorRecord::Entry& entry : collective.entries()) {
    if (entry.argument.role == TensorRole::Input || entry.depth != 0) {
      continue;
    }
    auto record = std::make_shared<OperatorRecord>();
    record->reset(collective.name());
    record->place() = collective.place();
    const TensorView tensor = collective.view_of(entry);
    record->add_argument(entry.argument, tensor, entry.time);
    results_.push_back({std::move(record), call, entry.storage, tensor.extent(),
                        birth_of_block_at(entry.storage)});
  }
  for (; results_.size() > max_kept_results; results_.pop_front()) {
    displaced.push_back(results_.front());
  }
  is_empty_ = results_.empty();
  return displaced;
}

CollectiveResults::Taken CollectiveResults::take_overlapped_by(const OperatorRecord& user) {
  Taken taken;
  std::erase_if(results_, [&](const Result& result) {
    bool is_used = false;
    bool is_read = false;
    for (const OperatorRecord::Entry& entry : user.entries()) {
      if (entry.storage.overlaps(result.extent) &&
          user.view_of(entry).extent().overlaps(result.extent)) {
        is_used = true;
        is_read = is_read || (entry.argument.role != TensorRole::Output && entry.depth == 0 &&
                              entry.storage == result.storage);
      }
    }
    if (is_used) {
      const bool is_intact = is_read && birth_of_block_at(result.storage) == result.block_birth;
      (is_intact ? taken.read : taken.lost).push_back(result);
    }
    return is_used;
  });
  is_empty_ = results_.empty();
  return taken;
}

CollectiveResults::Taken CollectiveResults::take_used_by(const OperatorRecord& user) {
  const std::lock_guard lock(mutex_);
  return delivers(user) ? Taken() : take_overlapped_by(user);
}

CollectiveResults::Results CollectiveResults::take_all() {
  const std::lock_guard lock(mutex_);
  Results all(results_.begin(), results_.end());
  results_.clear();
  is_empty_ = true;
  return all;
}

bool CollectiveResults::delivers(const OperatorRecord& record) const {
  const auto holds_result = [&](const OperatorRecord::Entry& entry) {
    return std::ranges::count(results_, entry.storage, &Result::storage) != 0;
  };
  return is_copy_by_a_library(record) && std::ranges::any_of(record.entries(), holds_result);
}

bool CollectiveResults::is_delivery(const OperatorRecord& record) const {
  const std::lock_guard lock(mutex_);
  return delivers(record);
}

}  // namespace ptxstep
