// Instructions that change nothing on a machine with no caches, whose accesses are all in order.

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"

namespace ptxstep::ptx {
namespace {

/// Returns whether the scope spans blocks.
bool take_fence_scope(Decoder& d) {
  return d.take_one_of({Modifier::Cta, Modifier::Cluster, Modifier::Gpu, Modifier::Sys}) != 0;
}

/// A loop of plain loads around a fence is an old way to wait for another block.
void emit_fence(Decoder& d, bool spans_blocks) {
  d.emit(do_nothing, {}).notes = note_polls;
  d.kernel().output().needs_block_order |= spans_blocks;
}

void take_sync_restriction(Decoder& d) {
  d.take_any({Modifier::SyncRestrictSharedCta, Modifier::SyncRestrictSharedCluster,
              Modifier::SyncRestrictSharedClusterRead, Modifier::SyncRestrictRead});
}

void lower_proxy_fence(Decoder& d) {
  if (d.take(Modifier::Async)) {
    d.take_any({Modifier::Global, Modifier::SharedCta, Modifier::SharedCluster});
  } else if (d.take(Modifier::Alias)) {
    d.take_any({Modifier::Acquire, Modifier::Release});
    take_sync_restriction(d);
    d.take(Modifier::Sys);
  } else {
    const bool is_for_maps =
        d.take_one_of({Modifier::TensormapGeneric, Modifier::AsyncGeneric}) == 0;
    const bool acquires = d.take_one_of({Modifier::Acquire, Modifier::Release}) == 0;
    take_sync_restriction(d);
    take_fence_scope(d);
    if (is_for_maps && acquires) {
      next_address(d, Space::Generic);
      d.source(Type::U32);
    }
  }
  d.emit(do_nothing, {});
}

}  // namespace

void lower_membar(Decoder& d) {
  if (d.take(Modifier::Proxy)) {
    lower_proxy_fence(d);
  } else {
    emit_fence(d, d.take_one_of({Modifier::Cta, Modifier::Gl, Modifier::Sys}) != 0);
  }
}

void lower_fence(Decoder& d) {
  if (d.take(Modifier::Proxy) || d.instruction().has(Modifier::Alias)) {
    lower_proxy_fence(d);
  } else if (d.take(Modifier::MbarrierInit)) {
    d.take_one_of({Modifier::Release});
    d.take_one_of({Modifier::Cluster});
    d.emit(do_nothing, {});
  } else {
    d.take_any({Modifier::Sc, Modifier::AcqRel, Modifier::Acquire, Modifier::Release});
    take_sync_restriction(d);
    emit_fence(d, take_fence_scope(d));
  }
}

void lower_prefetch(Decoder& d) {
  const Space space = d.take_space();
  d.take_one_of({Modifier::L1, Modifier::L2, Modifier::L2EvictLast, Modifier::L2EvictNormal,
                 Modifier::Tensormap, Modifier::L1Sector});
  d.take(Modifier::ValidAddr);
  next_address(d, space);
  d.emit(do_nothing, {});
}

void lower_createpolicy(Decoder& d) {
  using enum Modifier;
  const bool converts = d.take(Cvt);
  const bool has_range = !converts && d.take(Range);
  if (converts) {
    d.take_one_of({L2});
  } else {
    d.take(has_range ? Global : Fractional);
    d.take_one_of({L2EvictLast, L2EvictNormal, L2EvictFirst, L2EvictUnchanged});
    d.take_any({L2EvictFirst, L2EvictUnchanged});
  }
  const Type type = d.take_type({Type::B64});
  d.emit(move_handler(type), {d.destination(type), d.constant(type, 0)});
  if (has_range) {
    next_address(d, Space::Global);
    d.source(Type::U32);
    d.source(Type::U32);
  } else if (converts || d.operands_left() != 0) {
    d.source(converts ? Type::B64 : Type::F32);
  }
}

/// Discarded memory is undefined afterwards, so leaving it unchanged is valid.
void lower_cache_control(Decoder& d) {
  d.take(Modifier::Global);
  d.take_one_of({d.instruction().is(Opcode::Discard) ? Modifier::L2 : Modifier::L2EvictNormal});
  next_address(d, Space::Global);
  d.emit(do_nothing, {d.source(Type::U32)});
}

void lower_pmevent(Decoder& d) {
  d.take(Modifier::Mask);
  d.emit(do_nothing, {d.source(Type::U32)});
}

}  // namespace ptxstep::ptx
