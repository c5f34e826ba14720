#include "check/checker.hpp"

#include <algorithm>

#include "check/polling/polling.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

WarpOrder& order_of(const Warp& warp) { return shadow_of(*warp.block).order.warps[warp.index]; }

/// One that names `.async` is of no particular kind.
bool is_proxy_fence(const Rule& rule) {
  return (rule.kind == Rule::Kind::Fence || rule.kind == Rule::Kind::Other) &&
         rule.has(Modifier::Proxy);
}

/// A function that calls itself has one register for both frames, so the caller's is the first
/// of those that the call saved.
std::uint64_t frame_of_caller(Warp& warp, unsigned lane, const Path::Call& call,
                              const CallSite& site) {
  const LoweredFunction& callee = *call.callee;
  const std::vector<std::uint64_t>& saved = warp.saved_registers[lane];
  return site.frame == callee.frame ? saved.at(saved.size() - callee.registers.size())
                                    : warp.get<std::uint64_t>(site.frame, lane);
}

void copy_frame_tags(WarpShadow& shadow, unsigned lane, std::uint64_t from_frame,
                     const std::vector<FrameRange>& from, std::uint64_t to_frame,
                     const std::vector<FrameRange>& to) {
  for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    const std::uint64_t source = from_frame + from[i].offset;
    const std::uint64_t target = to_frame + to[i].offset;
    const std::uint32_t size = std::min(from[i].size, to[i].size);
    const std::uint32_t unit = (source | target | size) % 4 == 0 ? 4 : 1;
    for (std::uint32_t at = 0; at < size; at += unit) {
      const Tag tag = read_tag(shadow.stack_tags(lane, source + at, unit), (source + at) % 4, unit);
      write_tag(shadow.stack_tags(lane, target + at, unit), (target + at) % 4, unit, tag);
    }
  }
}

}  // namespace

Checker::Checker(const LoweredKernel& kernel, const Rules& rules, const LaunchInput& launch,
                 const std::vector<CheckedRegion>& regions,
                 const std::vector<DeviceAddress>& landmarks,
                 const std::set<std::uint64_t>& buffers_that_keep_reads)
    : rules_(rules),
      extents_(kernel, regions),
      log_(kernel, launch.grid, launch.block),
      bounds_(log_, extents_, landmarks),
      unwritten_(log_, extents_),
      non_finite_(log_),
      races_(kernel, log_, extents_, ordering_),
      barrier_use_(log_, rules_),
      flow_(bounds_, unwritten_, non_finite_) {
  for (const CheckedRegion& each : regions) {
    const std::uint64_t address = each.region.address.value;
    if (each.region.contents.size() != 0) {
      buffers_.try_emplace(address, each.unwritten).first->second.keeps_reads =
          buffers_that_keep_reads.contains(address);
    }
  }
}

void Checker::start_block(BlockState& block) {
  if (!log_.is_empty()) {
    log_.require_every_block();
  }
  if (block.observed == nullptr) {
    // What the system keeps is its own to set up.
    const std::vector<ByteRange> all{{reserved_shared_bytes, block.shared.size()}};
    block.observed = &blocks_.emplace_back(BlockShadow{&block, {}, ShadowMemory(all)});
  }
  BlockShadow& shadow = shadow_of(block);
  shadow.shared.reset();
  shadow.deferred.pass_barrier();
  shadow.deferred.written_asynchronously = {};
  shadow.warps.resize(block.warps.size());
  for (WarpShadow& warp : shadow.warps) {
    warp.registers.reset(rules_.register_count(), rules_.preset_count());
    warp.last_poll = {};
    for (std::vector<Tag>& stack : warp.stacks) {
      stack.clear();
    }
  }
  ordering_.start_block(shadow.order, block, block_number(block));
  BarrierUse::start_block(shadow.barriers, block);
}

void Checker::execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) {
  ++log_.tick;
  ordering_.begin_instruction();
  const Op& last = ops.back();
  const Rule& rule = rules_.of(last);
  if (rule.guard && last.flow == Flow::Next) {
    flow_.check_guard(last, warp, *rule.guard, lanes, forcing_);
  }
  const LaneMask on =
      last.flow == Flow::Next ? lanes & (warp.predicate(last.guard) ^ last.guard_flip) : lanes;
  execution_.begin(rule, ops, warp, on, shadow_of(warp).registers);
  if (&last != rule.last_op) {
    run_ops(ops, warp, lanes);
  } else if (rule.is_plain_load) {
    flow_.run_plain_load(execution_, lanes);
  } else if (!rule.is_simple || !flow_.try_simply(execution_, lanes)) {
    execute_in_full(lanes);
  }
}

void Checker::execute_in_full(LaneMask reached) {
  const Rule& rule = *execution_.rule;
  Warp& warp = *execution_.warp;
  const LaneMask on = execution_.lanes;
  BlockOrder& order = shadow_of(*warp.block).order;
  if (rule.kind == Rule::Kind::WarpBarrier) {
    for (LaneMask left = on; left != 0;) {
      const LaneMask together = warp.members[first_lane(left)] & warp.participants;
      ordering_.synchronize_lanes(order, warp, together);
      left &= ~(together | 1U << first_lane(left));
    }
  } else if (on != 0 && is_proxy_fence(rule)) {
    ordering_.fence_proxies(order);
  } else if (on != 0 && (rule.kind == Rule::Kind::Fence || rule.releases)) {
    ordering_.fence(order, warp, on, rule.spans_blocks);
  }
  // A warp moves a matrix as one, whichever lanes' addresses and registers it goes by.
  const bool moves_matrix = rule.kind == Rule::Kind::Matrix && !rule.addresses.empty() && on != 0;
  if (moves_matrix) {
    ordering_.synchronize_lanes(order, warp, on);
    ordering_.begin_instruction();
  }
  flow_.before(execution_);
  run_ops(execution_.ops, warp, reached);
  races_.settle_stores();
  flow_.after(execution_);
  if (moves_matrix) {
    ordering_.synchronize_lanes(order, warp, on);
  }
}

void Checker::reach(const Op& op, Warp& warp, LaneMask lanes) {
  if (++log_.tick > (forcing_ != nullptr ? forcing_->max_ticks : UINT64_MAX)) {
    throw ForcedTooLong();
  }
  const Rule& rule = rules_.of(op);
  if (op.flow == Flow::Collective) {
    barrier_use_.check_collective(op, warp, lanes & (warp.predicate(op.guard) ^ op.guard_flip));
    return;
  }
  // The branch that follows an instruction which falls through is no part of it.
  if (rule.last_op == nullptr || &op > rule.last_op) {
    return;
  }
  if (rule.guard) {
    flow_.check_guard(op, warp, *rule.guard, lanes, forcing_);
  }
  lanes &= warp.predicate(op.guard) ^ op.guard_flip;
  for (const ShadowedRegister& source : rule.sources) {
    if (op.flow != Flow::Call || source.slot == op.slots[0]) {
      flow_.require_written(op, warp, source, lanes, "decides where the thread goes",
                            Explain::Values);
    }
  }
  for (const ShadowedRegister& result : rule.results) {
    shadow_of(warp).registers.set(result.index, lanes, {});
  }
}

void Checker::enter_call(Warp& warp, const Path& path) {
  const LoweredKernel& kernel = *warp.block->launch->kernel;
  const Path::Call& call = path.calls.back();
  const CallSite& site = kernel.call_sites[kernel.ops[call.op].target];
  WarpShadow& shadow = shadow_of(warp);
  for (const unsigned lane : Lanes(path.lanes)) {
    shadow.stacks[lane].resize(
        std::min<std::size_t>(shadow.stacks[lane].size(), divide_up(call.stack_size, 4)));
    copy_frame_tags(shadow, lane, frame_of_caller(warp, lane, call, site), site.parameters,
                    warp.get<std::uint64_t>(call.callee->frame, lane), call.callee->parameters);
  }
}

void Checker::leave_call(Warp& warp, const Path& path) {
  const LoweredKernel& kernel = *warp.block->launch->kernel;
  const Path::Call& call = path.calls.back();
  const CallSite& site = kernel.call_sites[kernel.ops[call.op].target];
  WarpShadow& shadow = shadow_of(warp);
  for (const unsigned lane : Lanes(path.lanes)) {
    copy_frame_tags(shadow, lane, warp.get<std::uint64_t>(call.callee->frame, lane),
                    call.callee->results, frame_of_caller(warp, lane, call, site), site.results);
  }
  // The caller's registers come back without their tags.
  for (const TypedSlot& saved :
       call.is_recursive ? call.callee->registers : std::vector<TypedSlot>{}) {
    if (const auto index = rules_.index_of(saved.slot)) {
      shadow.registers.set(*index, path.lanes, {});
    }
  }
}

ShadowMemory& Checker::shadow_for(const MappedRegion& region) {
  auto found = buffers_.find(region.address());
  if (found == buffers_.end()) {
    const ByteRange unwritten{0, region.address() >= heap_start ? region.size() : 0};
    found = buffers_
                .try_emplace(region.address(), unwritten.is_empty() ? std::vector<ByteRange>{}
                                                                    : std::vector{unwritten})
                .first;
  }
  return found->second;
}

inline ShadowMemory& Checker::shadow_for(const MappedRegion& region, const Op& op) {
  auto& [address, shadow] = recent_buffers_[op.origin % recent_buffers_.size()];
  if (shadow == nullptr || address != region.address()) {
    shadow = &shadow_for(region);
    address = region.address();
  }
  return *shadow;
}

void Checker::order_strong_accesses(const Accesses& accesses, bool is_before_check) {
  WarpOrder& order = order_of(accesses.warp);
  for (LaneMask left = accesses.lanes; left != 0;) {
    const std::uint64_t offset = accesses.offset(first_lane(left));
    LaneMask alike = 0;
    for (; left != 0 && accesses.offset(first_lane(left)) == offset; left &= left - 1) {
      alike |= 1U << first_lane(left);
    }
    if (is_before_check && accesses.access.kind != AccessKind::Store) {
      // One lane acquires, and shuffles the news to the rest.
      const bool serves_warp = execution_.rule->uses->acquires();
      ordering_.load_strongly(order, accesses.warp, serves_warp ? all_lanes : alike,
                              accesses.host + offset);
    } else if (!is_before_check && accesses.access.kind != AccessKind::Load) {
      ordering_.store_strongly(order, accesses.host + offset, execution_.rule->spans_blocks);
    }
  }
}

void Checker::access(const Accesses& accesses) {
  if (flow_.is_probing()) {
    return;
  }
  const Rule& rule = *execution_.rule;
  const LaneMask strays = bounds_.check(execution_, accesses);
  ShadowMemory* memory = accesses.owner != nullptr ? &shadow_of(*accesses.owner).shared : nullptr;
  memory = accesses.region != nullptr ? &shadow_for(*accesses.region, accesses.op) : memory;
  if (strays != 0 && accesses.access.kind == AccessKind::Load) {
    // What a stray load finds there is no second fault.
    Accesses proper = accesses;
    proper.lanes &= ~strays;
    flow_.access(execution_, proper, memory);
  } else {
    flow_.access(execution_, accesses, memory);
  }
  if (memory == nullptr) {
    return;
  }
  BlockShadow& block = shadow_of(*accesses.warp.block);
  barrier_use_.note_access(block.barriers, accesses.op, accesses.warp, accesses.lanes);
  if ((accesses.op.notes & note_polls) != 0) {
    const unsigned lane = first_lane(accesses.lanes);
    shadow_of(accesses.warp).last_poll = {&accesses.op, lane, accesses.access, accesses.owner,
                                          address_of(accesses, lane)};
    blocks_communicate_ = blocks_communicate_ || accesses.region != nullptr;
  }
  memory->has_been_written |= accesses.access.kind != AccessKind::Load;
  if (!memory->keeps_reads) {
    if (accesses.access.kind != AccessKind::Load && memory->has_dropped_reads) {
      throw ReadsWereNeeded(accesses.region->address());
    }
    memory->has_dropped_reads = accesses.access.kind == AccessKind::Load;
    memory->keeps_reads = !memory->has_dropped_reads;
  }
  if (rule.is_strong) {
    order_strong_accesses(accesses, true);
  }
  if (memory->keeps_reads) {
    const bool is_blocks_own =
        accesses.owner != nullptr && accesses.owner->cluster->blocks.size() == 1;
    races_.check(execution_, accesses, accesses.lanes & ~strays, block.order, *memory,
                 is_blocks_own ? &block.deferred : nullptr);
  }
  if (rule.is_strong) {
    order_strong_accesses(accesses, false);
  }
}

bool Checker::tolerate(const Site& site, const Access& access, std::uint64_t address,
                       const Fault& fault) {
  if (flow_.is_probing()) {
    return true;
  }
  if (!tolerance_.allows(fault)) {
    return false;
  }
  first_fault_ = first_fault_.value_or(log_.moment_of(site));
  const bool is_unwritten = std::ranges::any_of(execution_.rule->addresses, [&](const auto& used) {
    return (execution_.shadows->unwritten(used.index) >> site.lane & 1U) != 0;
  });
  const bool is_misaligned = fault.finding.kind == FindingKind::Misaligned;
  if (is_unwritten || (!is_misaligned && bounds_.report_fault(execution_, site, access, address))) {
    return true;
  }
  if (FindingLog::Entry* entry = log_.add(fault.finding.kind, site, verb_for(access.kind))) {
    entry->finding = fault.finding;
    entry->finding.count = 1;
    entry->explain = Explain::Addresses;
    entry->access_bytes = fault.access_bytes;
  }
  return true;
}

void Checker::arrive_at_barrier(Warp& warp, std::uint32_t number) {
  BlockShadow& block = shadow_of(*warp.block);
  barrier_use_.check_arrival(block.barriers, warp, number);
  ordering_.arrive_at_barrier(block.order, warp, number);
}

void Checker::release_barrier(BlockState& block, std::uint32_t number) {
  barrier_use_.check_release(shadow_of(block).barriers, block, number);
  if (ordering_.release_barrier(shadow_of(block).order, block, number)) {
    shadow_of(block).deferred.pass_barrier();
  }
}

void Checker::arrive(const Site& site, const void* barrier) {
  const Rule& rule = rules_.of(site.op);
  // A warpgroup that waits for its products has read all that went into them, and that is all.
  if (rule.uses->semantics == Semantics::Relaxed || rule.uses->is(Opcode::Wgmma)) {
    ordering_.arrive_relaxed(order_of(site.warp), site, barrier,
                             rule.uses->memory_scope == MemoryScope::Cluster);
  } else {
    ordering_.arrive(order_of(site.warp), site, barrier);
  }
}

void Checker::depart(const Site& site, const void* barrier) {
  ordering_.depart(order_of(site.warp), site, barrier);
}

void Checker::copy(const Site& /*site*/, const std::byte* to, const std::byte* from,
                   std::size_t size) {
  flow_.copy(to, from, size);
}

void Checker::commit_group(const Site& site, Asynchrony kind) {
  ordering_.commit_group(order_of(site.warp), site, kind);
}

void Checker::wait_for_groups(const Site& site, Asynchrony kind, std::uint32_t max_pending) {
  ordering_.wait_for_groups(order_of(site.warp), site, kind, max_pending,
                            rules_.of(site.op).has(Modifier::Read));
}

void Checker::signal_when_done(const Site& site, Asynchrony kind, const void* barrier) {
  ordering_.signal_when_done(order_of(site.warp), site, kind, barrier);
}

bool Checker::has_exited(const ShadowAccess& access) const {
  const std::uint32_t thread = access.agent % max_block_agents;
  return std::ranges::none_of(blocks_, [&](const BlockShadow& each) {
    return each.order.number == access.block &&
           (each.block->warps[thread / warp_size].live >> thread % warp_size & 1U) != 0;
  });
}

std::string Checker::describe_polling(const Site& site, Finding* hang) {
  const Poll& poll = shadow_of(site.warp).last_poll;
  const MappedRegion* region =
      poll.owner == nullptr ? site.warp.block->launch->memory->find(poll.address) : nullptr;
  if (poll.op == nullptr || (poll.owner == nullptr && region == nullptr)) {
    return {};
  }
  const std::uint64_t offset = poll.address - (region != nullptr ? region->address() : 0);
  const Accesses accesses{*poll.op, site.warp, 0, poll.access, 0, poll.owner, region};
  PolledPlace place{
      extents_.around(accesses, poll.address),
      (region != nullptr ? region->host() : poll.owner->shared.data()) + offset,
      Races::last_store(region != nullptr ? shadow_for(*region) : shadow_of(*poll.owner).shared,
                        offset)};
  place.has_writer_exited = place.last_store && has_exited(*place.last_store);
  return describe_poll(log_, site.warp, poll, place, hang);
}

void Checker::check_outputs(const GlobalMemory& memory) {
  for (const auto& [address, shadow] : buffers_) {
    const MappedRegion* region = memory.find(address);
    if (region == nullptr || !shadow.has_tags() || address >= heap_start) {
      continue;
    }
    const Extent extent = extents_.of(*region);
    for (const auto& [number, page] : shadow.pages()) {
      for (std::size_t word = 0; word < page.tags.size(); ++word) {
        const Tag tag = page.tags[word];
        const std::uint64_t offset = number * ShadowMemory::page_bytes + 4 * word;
        if (tag.kind() == Tag::Kind::NonFinite) {
          non_finite_.report_output(tag, extent, address + offset, region->host() + offset);
        } else if (tag.unwritten_origin() != 0) {
          unwritten_.report_output(tag, extent,
                                   address + offset + first_lane(tag.unwritten_bytes()));
        }
      }
    }
  }
}

std::vector<FindingLog::Entry> Checker::finish(const std::set<ReadKey>& harmless) {
  bounds_.finish();
  unwritten_.finish(harmless);
  return log_.entries();
}

bool Checker::is_clean() const {
  return log_.is_empty() && !first_fault_ && only_branched_on().empty() &&
         !bounds_.depends_on_other_blocks();
}

std::vector<ByteRange> Checker::still_unwritten(DeviceAddress buffer) const {
  const auto found = buffers_.find(buffer.value);
  return found == buffers_.end() ? std::vector<ByteRange>{} : found->second.still_unwritten();
}

}  // namespace ptxstep::ptx
