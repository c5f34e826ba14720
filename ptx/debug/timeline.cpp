#include "ptx/debug/timeline.hpp"

#include <algorithm>
#include <utility>

#include "ptx/exec/machine/worker.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::debug {
namespace {

class Alarm final : public Listener {
 public:
  explicit Alarm(Time time) : time_(time) {}
  bool pauses_at(const Event& event) override { return event.time >= time_; }

 private:
  Time time_;
};

/// Whether this launch or an earlier one has used `malloc`. Checkpoints do not save the device
/// heap, so only the one at the start is of use then.
bool has_allocated(ptx::GlobalMemory& memory) { return memory.heap().is_near(ptx::heap_start); }

}  // namespace

Timeline::Timeline(const ptx::Program& program, const CodeMap& code, const ptx::LaunchInput& launch,
                   std::vector<ptx::Region> regions, std::vector<Dim3> chosen)
    : program_(program),
      code_(code),
      launch_(launch),
      regions_(std::move(regions)),
      chosen_(std::move(chosen)) {
  start_running(0);
  run_until(0);
}

Timeline::~Timeline() = default;

void Timeline::start_running(std::uint64_t first_cluster) {
  runner_.reset();
  blocks_.clear();
  if (!memory_ || has_allocated(*memory_)) {
    memory_ = std::make_unique<ptx::GlobalMemory>(regions_);
  }
  result_ = {};
  runner_ = std::make_unique<Coroutine>([this, first_cluster] {
    result_ = ptx::run(
        program_, launch_, *memory_,
        {.threads = 1, .blocks = chosen_, .observer = this, .first_cluster = first_cluster});
  });
}

void Timeline::run_until(Time time) {
  Alarm alarm(time);
  listener_ = &alarm;
  takes_checkpoints_ = true;
  destination_ = time;
  runner_->resume();
  listener_ = nullptr;
}

std::optional<Failure> Timeline::advance(Listener& listener, bool takes_checkpoints) {
  if (has_finished()) {
    return std::nullopt;
  }
  listener_ = &listener;
  takes_checkpoints_ = takes_checkpoints;
  destination_ = UINT64_MAX;
  std::optional<Failure> failure;
  try {
    runner_->resume();
    if (result_.fault) {
      failure = {.fault = result_.fault, .access_bytes = result_.access_bytes};
    }
  } catch (const UnsupportedError& error) {
    failure = {.refusal = error.what()};
  }
  listener_ = nullptr;
  if (failure) {
    seek(event_.time);
  }
  return failure;
}

void Timeline::seek(Time time) {
  if (time == now()) {
    return;
  }
  if (const auto& [taken_at, checkpoint] = checkpoints_.latest(time);
      time < now() || taken_at > now() || has_finished()) {
    start_running(checkpoint.cluster_number);
    resumed_from_ = &checkpoint;
    next_time_ = taken_at;
  }
  run_until(time);
}

std::uint64_t Timeline::cluster_number(const Dim3& block) const {
  return ptx::ClusterQueue(shape_, {block}).number_at(0);
}

ptx::BlockState* Timeline::find_block(const Dim3& position) const {
  if (has_finished()) {
    return nullptr;
  }
  for (const auto& [block, notes] : blocks_) {
    if (block->position == position &&
        std::ranges::any_of(block->cluster->blocks,
                            [](const ptx::BlockState& each) { return each.live_warps != 0; })) {
      return block;
    }
  }
  return nullptr;
}

/// Returns the caller's regions and those that the executor allocated itself.
std::vector<ptx::MappedRegion*> Timeline::mapped_regions() const {
  std::vector<ptx::MappedRegion*> mapped{memory_->find(shape_.grid_workspace)};
  for (const ptx::Region& region : regions_) {
    mapped.push_back(memory_->find(region.address.value));
  }
  for (const ptx::LoweredVariable& variable : code_.kernel().variables) {
    mapped.push_back(memory_->find_symbol(variable.name));
  }
  std::erase(mapped, nullptr);
  return mapped;
}

void Timeline::start_block(ptx::BlockState& block) {
  if (block.cluster_rank == 0) {
    shape_ = block.launch->place;
    newest_cluster_ = cluster_number(block.position);
    is_alone_ = std::ranges::none_of(blocks_, [&](const auto& other) {
      return other.first->cluster != block.cluster && other.first->live_warps != 0;
    });
  }
  BlockNotes& notes = blocks_[&block];
  block.observed = &notes;
  notes.start = next_time_;
  notes.begun_warps = 0;
  notes.written.assign(block.warps.size() * code_.registers().size(), 0);
}

void Timeline::start_round(ptx::ClusterState& cluster) {
  if (resumed_from_ != nullptr) {
    std::exchange(resumed_from_, nullptr)->put_back(cluster, mapped_regions());
  } else if (takes_checkpoints_ && is_alone_ && (next_time_ == 0 || !has_allocated(*memory_)) &&
             checkpoints_.is_due(next_time_, destination_)) {
    checkpoints_.take(next_time_, newest_cluster_, cluster, mapped_regions());
  }
}

void Timeline::reach(const ptx::Op& op, ptx::Warp& warp, ptx::LaneMask lanes) {
  if (!op.starts_instruction) {
    return;
  }
  const MappedInstruction& instruction = code_.instructions()[op.origin];
  const ptx::Op& last = code_.kernel().ops[instruction.uses->end_op - 1];
  const ptx::Slot guard = instruction.uses->guard ? instruction.uses->guard->slot : last.guard;
  event_ = {.time = next_time_++,
            .warp = &warp,
            .lane_zero = {warp.block->position, warp.index * ptx::warp_size},
            .instruction = op.origin,
            .lanes = lanes,
            .enabled = lanes & (warp.predicate(guard) ^ last.guard_flip)};
  BlockNotes& notes = notes_of(*warp.block);
  notes.begun_warps |= 1U << warp.index;
  if (listener_->pauses_at(event_)) {
    runner_->pause();
  }
  listener_->before(event_);
  for (const std::uint32_t written : instruction.writes) {
    notes.written[warp.index * code_.registers().size() + written] |= event_.enabled;
  }
}

void Timeline::execute(std::span<const ptx::Op> ops, ptx::Warp& warp, ptx::LaneMask lanes) {
  if (ops.front().flow == ptx::Flow::Next) {
    reach(ops.front(), warp, lanes);
  }
  ptx::run_ops(ops, warp, lanes);
  listener_->after(event_);
  if (std::string& printed = warp.block->tally->printed; !printed.empty()) {
    listener_->print(std::exchange(printed, {}));
  }
}

void Timeline::access(const ptx::Accesses& accesses) { listener_->access(event_, accesses); }

}  // namespace ptxstep::debug
