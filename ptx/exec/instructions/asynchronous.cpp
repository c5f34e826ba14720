// cp.async, and the dispatch to its other forms.

#include "ptx/analysis/registers.hpp"
#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"

namespace ptxstep::ptx {
namespace {

/// Slots: destination, source, bytes to read. `target` bytes are written, padded with zeros.
void run_cp_async(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t size = op.target;
  HostPointers destinations;
  locate_lanes(op, warp, lanes, {AccessKind::Store, Space::Shared, size, Asynchrony::Copy},
               destinations);
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const auto length = warp.get<std::uint32_t>(op.slots[2], lane);
    if (length > size) {
      raise_fault(site, FindingKind::Trap,
                  fmt::format("a copy of {} bytes has a source size of {}", size, length));
    }
    std::memset(destinations[lane], 0, size);
    if (length != 0) {
      const std::byte* source =
          locate_range(site, {AccessKind::Load, Space::Global, size, Asynchrony::Copy},
                       warp.get<std::uint64_t>(op.slots[1], lane), length);
      copy_located(site, destinations[lane], source, length);
    }
  }
}

/// The operand is a size, or a predicate that says to ignore the source.
Slot next_cp_source_size(Decoder& d, Slot whole) {
  const Operand& operand = d.next_operand();
  const auto symbol = register_of(d.function().body(), d.instruction(), operand);
  if (!symbol || symbol->variable->type != Type::Pred) {
    return d.source(operand, Type::U32);
  }
  return d.compute(select_handler(Type::U32), Type::U32,
                   {d.constant(Type::U32, 0), whole, d.source(operand, Type::Pred)});
}

void lower_cp_async_copy(Decoder& d) {
  const bool skips_first_cache = d.take_one_of({Modifier::Ca, Modifier::Cg}) == 1;
  take_space_of(d, Space::Shared);
  take_space_of(d, Space::Global);
  d.take_any({Modifier::L2Prefetch64, Modifier::L2Prefetch128, Modifier::L2Prefetch256});
  const std::size_t policies = d.take(Modifier::L2CacheHint) ? 1 : 0;

  const Address destination = next_address(d, Space::Shared);
  const Slot source = next_whole_address(d, Space::Global);
  const std::uint32_t size = next_count(d);
  if (size != 16 && (skips_first_cache || (size != 4 && size != 8))) {
    d.invalid(skips_first_cache ? "the size must be 16" : "the size must be 4, 8 or 16");
  }
  const Slot whole = d.constant(Type::U32, size);
  const Slot length = d.operands_left() > policies ? next_cp_source_size(d, whole) : whole;
  if (policies != 0) {
    d.source(Type::B64);
  }
  emit_access(d, run_cp_async, destination, {source, length}, {}).target = size;
}

}  // namespace

void lower_cp(Decoder& d) {
  d.take_one_of({Modifier::Async});
  if (d.take(Modifier::Bulk)) {
    lower_cp_bulk(d);
  } else if (d.take(Modifier::Mbarrier)) {
    lower_cp_async_mbarrier(d);
  } else if (d.take(Modifier::CommitGroup)) {
    lower_commit_group(d, Asynchrony::Copy);
  } else if (d.take(Modifier::WaitGroup)) {
    lower_wait_group(d, Asynchrony::Copy, next_count(d));
  } else if (d.take(Modifier::WaitAll)) {
    lower_commit_group(d, Asynchrony::Copy);
    lower_wait_group(d, Asynchrony::Copy, 0);
  } else {
    lower_cp_async_copy(d);
  }
}

}  // namespace ptxstep::ptx
