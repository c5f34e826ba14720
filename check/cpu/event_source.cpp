#include "check/cpu/event_source.hpp"

#include <algorithm>

#include "check/cpu/job.hpp"
#include "check/cpu/stored_values.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {

namespace {

/// In a function that calls itself, both frames use the same frame register, so the caller's value
/// is the first of the registers that the call saved.
std::uint64_t frame_of_caller(Warp& warp, unsigned lane, const Path::Call& call,
                              const CallSite& site) {
  const LoweredFunction& callee = *call.callee;
  const std::vector<std::uint64_t>& saved = warp.saved_registers[lane];
  return site.frame == callee.frame ? saved.at(saved.size() - callee.registers.size())
                                    : warp.get<std::uint64_t>(site.frame, lane);
}

PhasedBarrierId id_of(const void* barrier) { return reinterpret_cast<std::uintptr_t>(barrier); }

ByteRange ids_within(const void* start, std::size_t size) {
  return {id_of(start), id_of(start) + size};
}

bool is_in_other_block(const void* barrier, const BlockState& own) {
  return std::ranges::any_of(own.cluster->blocks, [&](const BlockState& block) {
    return &block != &own && id_of(barrier) - id_of(block.shared.data()) < block.shared.size();
  });
}

/// The scope of an instruction that arrives at a phased barrier, or waits at one.
MemoryScope scope_of_phases(const Operation& operation) {
  const bool is_of_cluster =
      operation.memory_scope == MemoryScope::Cluster || operation.is(Opcode::Tcgen05);
  return is_of_cluster ? MemoryScope::Cluster : MemoryScope::Cta;
}

std::vector<DeclaredBuffer> declared_buffers(const std::vector<CheckedRegion>& regions) {
  std::vector<DeclaredBuffer> buffers;
  for (const CheckedRegion& each : regions) {
    if (each.region.contents.size() != 0) {
      buffers.push_back(
          {each.region.address.value, each.element_size, each.unwritten, each.bounds});
    }
  }
  return buffers;
}

}  // namespace

std::uint32_t block_number(const BlockState& block) {
  const Dim3& grid = block.launch->place.grid_size;
  return block.position.x + grid.x * (block.position.y + grid.y * block.position.z);
}

std::optional<BufferView> CpuBuffers::find(std::uint64_t address) const {
  const MappedRegion* region = memory_.find(address);
  if (region == nullptr) {
    return std::nullopt;
  }
  return BufferView{region->name(), region->address(), region->size(), region->host(),
                    address >= heap_start};
}

EventSource::EventSource(const CheckJob& job, const GlobalMemory& memory, const Forcing* forcing)
    : kernel_(job.program.lowered()),
      first_op_(kernel_.ops.data()),
      rules_(job.rules),
      straight_runs_(job.straight_runs),
      code_(kernel_),
      buffers_(memory),
      values_{rules_, [this] { run_again(); }, forcing},
      checkers_(
          {.code = code_,
           .memory = buffers_,
           .grid = job.launch.grid,
           .block = job.launch.block,
           .cluster = job.launch.cluster.value_or(kernel_.info.required_cluster.value_or(Dim3{})),
           .buffers = declared_buffers(job.regions),
           .shared_variables = job.shared_variables,
           .landmarks = job.settings.landmarks,
           .buffers_that_keep_reads = job.keep_reads,
           .strictness = job.strictness,
           .records_accesses = job.settings.records_accesses,
           .unused_lanes = job.unused_loads.as_function(),
           .values = &values_}),
      volatile_reads_(kernel_),
      max_ticks_(forcing != nullptr ? forcing->max_ticks : UINT64_MAX) {}

inline Pc EventSource::users_call_of(const Op& op, Warp& warp, LaneMask lanes) const {
  return lanes != 0 && may_be_in_library(kernel_, op)
             ? static_cast<Pc>(&users_op({op, warp, first_lane(lanes)}) - first_op_)
             : no_pc;
}

inline WarpStep EventSource::step_of(const Op& op, Warp& warp, LaneMask lanes) const {
  const Resident& resident = resident_of(*warp.block);
  return {.tick = tick_,
          .block = resident.block,
          .resident = resident.number,
          .warp = warp.index,
          .lanes = lanes,
          .pc = static_cast<Pc>(&op - first_op_),
          .users_call = users_call_of(op, warp, lanes)};
}

void EventSource::start_block(BlockState& block) {
  if (block.observed == nullptr) {
    block.observed =
        &residents_.emplace_back(Resident{.number = static_cast<std::uint32_t>(residents_.size())});
  }
  Resident& resident = *static_cast<Resident*>(block.observed);
  resident.block = block_number(block);
  first_tensor_cell_ = block.launch->tensor_memory().begin;
  warp_ = nullptr;
  checkers_.on(
      BlockStart{.block = resident.block,
                 .resident = resident.number,
                 .threads = static_cast<std::uint32_t>(block.launch->place.block_size.volume()),
                 .cluster_size = static_cast<std::uint32_t>(block.cluster->blocks.size()),
                 // The system initialises the reserved shared memory, so leave that out.
                 .shared = {reserved_shared_bytes, block.launch->shared_end},
                 .tensor_memory = block.launch->tensor_memory(),
                 .own_barriers = {ids_within(block.shared.data(), block.shared.size()),
                                  ids_within(block.barriers.data(), sizeof block.barriers),
                                  ids_within(block.cluster, 1)}});
}

std::size_t EventSource::execute_straight(std::span<const Op> ahead, Warp& warp, LaneMask lanes) {
  auto pc = static_cast<Pc>(ahead.data() - first_op_);
  const std::size_t count = std::min<std::size_t>(ahead.size(), straight_runs_[pc]);
  if (&warp != warp_) {
    switch_to(warp);
  }
  start_.step.lanes = lanes;
  for (const Op& op : ahead.first(count)) {
    start_.step.tick = ++tick_;
    start_.step.pc = pc++;
    start_.instruction = op.origin;
    ops_ = {&op, 1};
    checkers_.on(start_);
    op.handler(op, warp, lanes);
    checkers_.on(InstructionEnd{});
  }
  return count;
}

[[gnu::noinline]] void EventSource::switch_to(Warp& warp) {
  warp_ = &warp;
  const Resident& resident = resident_of(*warp.block);
  start_.step.block = resident.block;
  start_.step.resident = resident.number;
  start_.step.warp = warp.index;
  start_.registers = warp.registers();
}

void EventSource::execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) {
  const Op& last = ops.back();
  const Rule& rule = rules_.of(last);
  if (&warp != warp_) {
    switch_to(warp);
  }
  ops_ = ops;
  start_.step.tick = ++tick_;
  start_.step.lanes = lanes;
  start_.step.pc = static_cast<Pc>(&last - first_op_);
  start_.instruction = last.origin;
  start_.step.users_call = users_call_of(last, warp, lanes);
  start_.is_partial = &last != rule.last_op;
  if (last.flow != Flow::Next) {
    checkers_.on(CollectiveStart{warp.participants, warp.members});
  } else if (last.guard != true_slot || last.guard_flip != 0 || rule.guard) {
    checkers_.on(GuardTest{start_.step, start_.registers});
    start_.step.lanes &= warp.predicate(last.guard) ^ last.guard_flip;
  }
  const bool orders_lanes = rule.orders_lanes && !start_.is_partial && start_.step.lanes != 0;
  if (orders_lanes) {
    tell_of_ordering(rule, warp);
  }
  checkers_.on(start_);
  run_ops(ops_, warp, lanes);
  checkers_.on(InstructionEnd{});
  if (orders_lanes && rule.moves_matrix) {
    tell_of_ordering(rule, warp);
  }
  start_.step.users_call = no_pc;
  start_.is_partial = false;
}

[[gnu::noinline]] void EventSource::tell_of_ordering(const Rule& rule, const Warp& warp) {
  if (rule.kind == Rule::Kind::WarpBarrier) {
    for (LaneMask left = start_.step.lanes; left != 0;) {
      WarpSync sync{start_.step};
      sync.step.lanes = warp.members[first_lane(left)] & warp.participants;
      checkers_.on(sync);
      left &= ~(sync.step.lanes | 1U << first_lane(left));
    }
  } else if (rule.moves_matrix || rule.semantics.frees) {
    // A warp moves a matrix, or frees tensor memory, as a unit, whichever lanes supply operands.
    checkers_.on(WarpSync{start_.step});
  } else if (rule.has(Modifier::LaunchDependents)) {
    checkers_.on(DependentsTrigger{start_.step});
  } else if (rule.uses->is(Opcode::Griddepcontrol)) {
    checkers_.on(DependencyWait{start_.step});
  } else {
    tell_of_fence(rule);
  }
}

void EventSource::tell_of_fence(const Rule& rule) {
  const Operation& operation = *rule.uses;
  Fence fence{start_.step, rule.semantics.scope, operation.semantics != Semantics::Acquire,
              operation.semantics != Semantics::Release};
  if (operation.has(Modifier::MbarrierInit)) {
    fence.orders = Fence::Orders::MbarrierInits;
  } else if (operation.has(Modifier::SyncRestrictSharedCta)) {
    fence.orders = Fence::Orders::SharedMemory;
  }
  if (operation.is_proxy_fence()) {
    checkers_.on(ProxyFence{start_.step, operation.proxy, operation.space});
  }
  // A proxy fence with a scope orders the generic proxy's accesses too.
  if (!operation.is_proxy_fence() || operation.memory_scope != MemoryScope::Unstated) {
    checkers_.on(fence);
  }
}

void EventSource::run_again() {
  is_running_again_ = true;
  try {
    run_ops(ops_, *warp_, start_.step.lanes);
  } catch (...) {
    is_running_again_ = false;
    throw;
  }
  is_running_again_ = false;
}

void EventSource::reach(const Op& op, Warp& warp, LaneMask lanes) {
  if (++tick_ > max_ticks_) {
    throw ForcedTooLong();
  }
  const Rule& rule = rules_.of(op);
  WarpStep step = step_of(op, warp, lanes);
  // A branch that was added after an instruction that falls through is not part of it.
  if (op.flow != Flow::Collective && rule.last_op != nullptr && &op <= rule.last_op) {
    checkers_.on(ControlTransfer{step, warp.registers()});
  }
  step.lanes &= warp.predicate(op.guard) ^ op.guard_flip;
  if (op.flow == Flow::Collective) {
    checkers_.on(CollectiveArrival{
        step, read_unaligned<std::array<LaneMask, warp_size>>(warp.at(op.slots[0]))});
  } else if (op.flow == Flow::Exit) {
    checkers_.on(ThreadExit{step});
  }
}

void EventSource::tell_of_frame_copies(const WarpStep& step, std::uint64_t from_frame,
                                       const std::vector<FrameRange>& from, std::uint64_t to_frame,
                                       const std::vector<FrameRange>& to) {
  for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    checkers_.on(StackCopy{step, to_frame + to[i].offset, from_frame + from[i].offset,
                           std::min(from[i].size, to[i].size)});
  }
}

void EventSource::enter_call(Warp& warp, const Path& path) {
  const Path::Call& call = path.calls.back();
  const CallSite& site = kernel_.call_sites[kernel_.ops[call.op].target];
  WarpStep step = step_of(kernel_.ops[call.op], warp, path.lanes);
  checkers_.on(StackTruncation{step, call.stack_size});
  for (const unsigned lane : Lanes(path.lanes)) {
    step.lanes = 1U << lane;
    tell_of_frame_copies(step, frame_of_caller(warp, lane, call, site), site.parameters,
                         warp.get<std::uint64_t>(call.callee->frame, lane),
                         call.callee->parameters);
  }
}

void EventSource::leave_call(Warp& warp, const Path& path) {
  const Path::Call& call = path.calls.back();
  const CallSite& site = kernel_.call_sites[kernel_.ops[call.op].target];
  WarpStep step = step_of(kernel_.ops[call.op], warp, path.lanes);
  if (call.is_recursive) {
    for (const TypedSlot& saved : call.callee->registers) {
      checkers_.on(RegisterRestore{step, saved.slot});
    }
  }
  for (const unsigned lane : Lanes(path.lanes)) {
    step.lanes = 1U << lane;
    tell_of_frame_copies(step, warp.get<std::uint64_t>(call.callee->frame, lane),
                         call.callee->results, frame_of_caller(warp, lane, call, site),
                         site.results);
  }
}

void EventSource::access(const Accesses& accesses) {
  if (is_running_again_) {
    return;
  }
  const auto& [op, warp, owner, event] = accesses;
  const Rule& rule = rules_.of(op);
  // Copy field by field: some fields were only just stored, so a wide load would stall.
  event.step.tick = tick_;
  event.step.block = start_.step.block;
  event.step.resident = start_.step.resident;
  event.step.warp = start_.step.warp;
  event.step.pc = static_cast<Pc>(&op - first_op_);
  event.step.users_call = start_.step.users_call;
  event.elements = op.modes.count;
  event.owner = owner != nullptr ? resident_of(*owner).number : 0;
  event.semantics = rule.semantics;
  event.semantics.frees |= rule.is_call && event.writes();
  event.semantics.polls = (op.notes & note_polls) != 0;
  if (event.range.begin >= first_tensor_cell_ && owner != nullptr) {
    event.semantics.proxy = Proxy::Generic;  // Tensor memory has no proxies.
  }
  if (rule.kind == Rule::Kind::Store) {
    event.stored = {warp.registers(), std::span(op.slots).subspan(1, op.modes.count),
                    width_of(op.modes.type)};
  }
  if (rule.semantics.is_strong) {
    describe_strong_access(accesses);
  }
  checkers_.on(event);
}

[[gnu::noinline]] void EventSource::describe_strong_access(const Accesses& accesses) {
  const auto& [op, warp, owner, event] = accesses;
  const Rule& rule = rules_.of(op);
  AccessSemantics& semantics = event.semantics;
  semantics.moves_data = rule.uses->semantics == Semantics::Volatile &&
                         (event.writes() || volatile_reads_.fetches_data(op, event.is_global()));
  semantics.takes_lock = semantics.moves_data && event.writes() && volatile_reads_.takes_lock(op);
  if ((rule.kind == Rule::Kind::Atomic && semantics.polls) ||
      (semantics.moves_data && event.writes())) {
    event.silent_lanes = silent_lanes(op, warp, event);
  }
}

bool EventSource::tolerate(const Site& site, const Access& access, std::uint64_t address,
                           const Fault& fault) {
  if (is_running_again_) {
    return true;
  }
  if (!tolerance_.allows(fault)) {
    return false;
  }
  checkers_.on(FaultyAccess{step_of(site), access, site.op.modes.count, address, fault.finding});
  return true;
}

void EventSource::arrive_at_barrier(Warp& warp, std::uint32_t number) {
  for (const Path& path : warp.paths) {
    const Op& op = kernel_.ops[path.pc];
    checkers_.on(BarrierArrival{step_of(op, warp, path.lanes), number,
                                warp.get<std::uint32_t>(op.slots[1], first_lane(path.lanes)),
                                rules_.of(op).is_aligned});
  }
}

void EventSource::release_barrier(BlockState& block, std::uint32_t number) {
  const Barrier& barrier = block.barriers.at(number);
  checkers_.on(BarrierRelease{resident_of(block).number, number, barrier.waiting_warps,
                              barrier.expected_warps != 0});
}

void EventSource::arrive(const Site& site, const void* barrier) {
  const InstructionUses& uses = *rules_.of(site.op).uses;
  const MemoryScope scope = scope_of_phases(uses);
  const bool is_remote = is_in_other_block(barrier, *site.warp.block);
  // Waiting for a warpgroup's products shows only that their operands have been read. And code
  // that asks for the block's scope by name does not mean to publish its stores beyond the block.
  const bool is_relaxed = uses.semantics == Semantics::Relaxed || uses.is(Opcode::Wgmma) ||
                          (is_remote && uses.memory_scope == MemoryScope::Cta);
  checkers_.on(PhaseArrival{step_of(site), id_of(barrier), is_relaxed, scope, is_remote});
}

void EventSource::end_phase(const void* barrier) { checkers_.on(PhaseEnd{id_of(barrier)}); }

void EventSource::wait_for_phase(const Site& site, const void* barrier) {
  const InstructionUses& uses = *rules_.of(site.op).uses;
  checkers_.on(PhaseWait{step_of(site), id_of(barrier), uses.semantics == Semantics::Relaxed,
                         scope_of_phases(uses)});
}

void EventSource::copy(const Site& /*site*/, const std::byte* to, const std::byte* from,
                       std::size_t size) {
  checkers_.on(ByteCopy{to, from, size});
}

void EventSource::commit_group(const Site& site, Asynchrony kind) {
  checkers_.on(AsyncCommit{step_of(site), kind});
}

void EventSource::wait_for_groups(const Site& site, Asynchrony kind, std::uint32_t max_pending) {
  checkers_.on(AsyncWait{step_of(site), kind, max_pending, rules_.of(site.op).has(Modifier::Read)});
}

void EventSource::signal_when_done(const Site& site, Asynchrony kind, const void* barrier) {
  checkers_.on(AsyncSignal{step_of(site), kind, id_of(barrier),
                           is_in_other_block(barrier, *site.warp.block)});
}

void EventSource::request_registers(const Site& site, std::uint32_t count) {
  checkers_.on(RegisterRequest{step_of(site), site.warp.register_count, count,
                               rules_.of(site.op).has(Modifier::Inc)});
}

std::string EventSource::describe_polling(const Site& site, Finding* hang) {
  const auto& polling = checkers_.get<PollingChecker>();
  const MemoryAccess* poll =
      polling.last_poll(resident_of(*site.warp.block).number, site.warp.index);
  if (poll == nullptr) {
    return {};
  }
  const Op& op = kernel_.ops[poll->step.pc];
  const unsigned lane = first_lane(poll->step.lanes);
  const PollFacts facts{rules_.of(op).uses->is(Opcode::Mbarrier), op.modes.type,
                        code_.awaited_value(poll->step.pc, site.warp.registers(), lane),
                        checkers_.get<RaceChecker>().last_store_before(*poll, lane)};
  return polling.describe(*poll, facts, hang);
}

}  // namespace ptxstep::ptx
