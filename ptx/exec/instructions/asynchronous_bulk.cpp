// Bulk copies and reductions of plain ranges, and st.async and red.async.

#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"

namespace ptxstep::ptx {
namespace {

/// A plain copy is a reduction by exchange.
void move_bulk_range(const Site& site, std::uint64_t to, Space from_space, std::uint64_t from,
                     std::uint32_t size) {
  if (size % bulk_piece_bytes != 0) {
    raise_fault(site, FindingKind::Misaligned,
                fmt::format("a bulk copy's size of {} bytes is no multiple of 16", size));
  }
  check_bulk_size(site, size);
  if (size == 0) {
    return;
  }
  const Modes& modes = site.op.modes;
  const bool is_copy = modes.variant_as<math::Reduction>() == math::Reduction::Exchange;
  const Asynchrony asynchrony =
      modes.space == Space::Global ? Asynchrony::BulkGroup : Asynchrony::Signalled;
  const std::byte* source =
      locate_range(site, {AccessKind::Load, from_space, bulk_piece_bytes, asynchrony}, from, size);
  const AccessKind kind = is_copy ? AccessKind::Store : AccessKind::Atomic;
  std::byte* destination =
      locate_range(site, {kind, modes.space, bulk_piece_bytes, asynchrony}, to, size);
  if (is_copy) {
    copy_located(site, destination, source, size);
  } else {
    reduce_located(destination, source, size, modes);
  }
}

/// Slots: destination, source, size, an mbarrier for a shared destination, and a mask of blocks if
/// `target` is 1.
template <Space From>
void run_bulk_copy(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const auto address = [&](std::size_t i) { return warp.get<std::uint64_t>(op.slots[i], lane); };
    const auto size = warp.get<std::uint32_t>(op.slots[2], lane);
    if (op.modes.space == Space::Global) {
      move_bulk_range(site, address(0), From, address(1), size);
      continue;
    }
    const auto mask =
        op.target != 0 ? std::optional(warp.get<std::uint16_t>(op.slots[4], lane)) : std::nullopt;
    for_each_recipient(mask, address(0), address(3), [&](std::uint64_t to, std::uint64_t mbarrier) {
      move_bulk_range(site, to, From, address(1), size);
      signal_bytes(site, Space::Shared, mbarrier, size);
    });
  }
}

void lower_bulk_prefetch(Decoder& d) {
  d.take_one_of({Modifier::L2});
  take_space_of(d, Space::Global);
  const bool has_policy = d.take(Modifier::L2CacheHint);
  next_address(d, Space::Global);
  d.source(Type::U32);
  if (has_policy) {
    d.source(Type::B64);
  }
  d.emit(do_nothing, {});
}

void lower_bulk_copy(Decoder& d) {
  const bool reduces = d.take(Modifier::Reduce);
  const Space to = d.take_space();
  const Space from = d.take_space();
  const bool is_load = !reduces && to == Space::Shared && from == Space::Global;
  if (!is_load && (from != Space::Shared || (to != Space::Shared && to != Space::Global))) {
    d.unsupported("this form's state spaces");
  }
  Modes modes{.space = to};
  modes.set_variant(math::Reduction::Exchange);
  if (reduces) {
    modes = take_reduction_modes(d, to);
  }
  if (to == Space::Global) {
    d.take_one_of({Modifier::BulkGroup});
    d.kernel().output().needs_block_order |= reduces;
  } else {
    take_signal(d);
  }
  const bool multicasts = is_load && d.take(Modifier::MulticastCluster);
  const bool has_policy = d.take(Modifier::L2CacheHint);

  const Slot destination = next_whole_address(d, to);
  const Slot source = next_whole_address(d, from);
  const Slot size = d.source(Type::U32);
  const Slot mbarrier = to == Space::Shared ? next_whole_address(d, to) : Slot{};
  const Slot mask = multicasts ? d.source(Type::B16) : Slot{};
  if (has_policy) {
    d.source(Type::B64);
  }
  const Handler handler = is_load ? run_bulk_copy<Space::Global> : run_bulk_copy<Space::Shared>;
  Op& op = d.emit(handler, {destination, source, size, mbarrier, mask}, modes);
  op.target = multicasts ? 1 : 0;
  if (is_float(modes.type) && modes.variant_as<math::Reduction>() == math::Reduction::Add) {
    op.notes |= note_ordered_atomic;
  }
}

/// Slots: address, mbarrier, the values.
void run_signalled_store(const Op& op, Warp& warp, LaneMask lanes) {
  const bool is_store = op.modes.variant_as<math::Reduction>() == math::Reduction::Exchange;
  const std::uint32_t width = width_of(op.modes.type);
  const Access access{is_store ? AccessKind::Store : AccessKind::Atomic, op.modes.space,
                      width * op.modes.count, Asynchrony::Signalled};
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    std::byte* to = locate(site, access, warp.get<std::uint64_t>(op.slots[0], lane));
    for (std::size_t i = 0; i < op.modes.count; ++i, to += width) {
      Sources in{.b = warp.get_bits(op.slots[2 + i], lane, width)};
      std::memcpy(&in.a, to, width);
      const std::uint64_t result = math::reduce(in, op.modes);
      std::memcpy(to, &result, width);
    }
    signal_bytes(site, op.modes.space, warp.get<std::uint64_t>(op.slots[1], lane), access.size);
  }
}

void lower_signalled_store(Decoder& d, const Modes& modes) {
  take_signal(d);
  d.take(Modifier::Cluster);
  const Slot address = next_whole_address(d, modes.space);
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(d.source(element, modes.type));
  }
  const Slot mbarrier = next_whole_address(d, modes.space);
  Op& op = d.emit(run_signalled_store, {address, mbarrier}, modes);
  std::ranges::copy(values, op.slots.begin() + 2);
}

}  // namespace

void lower_cp_bulk(Decoder& d) {
  if (d.take(Modifier::Tensor)) {
    lower_cp_tensor(d);
  } else if (d.take(Modifier::Prefetch)) {
    lower_bulk_prefetch(d);
  } else if (d.take(Modifier::CommitGroup)) {
    lower_commit_group(d, Asynchrony::BulkGroup);
  } else if (d.take(Modifier::WaitGroup)) {
    d.take_any({Modifier::Read, Modifier::SyncRestrictProxyAsync});
    lower_wait_group(d, Asynchrony::BulkGroup, next_count(d));
  } else {
    lower_bulk_copy(d);
  }
}

void lower_st_async(Decoder& d) {
  d.take(Modifier::Weak);
  Modes modes{
      .type = d.take_type(long_integer_types | full_float_types | TypeSet{Type::B32, Type::B64}),
      .space = take_shared_or_generic(d),
      .count = take_vector_length(d)};
  if (width_of(modes.type) * modes.count > 16) {
    d.unsupported("vectors of more than 16 bytes");
  }
  modes.set_variant(math::Reduction::Exchange);
  lower_signalled_store(d, modes);
}

void lower_red_async(Decoder& d) {
  d.take(Modifier::Relaxed);
  lower_signalled_store(d, take_reduction_modes(d, take_shared_or_generic(d)));
}

}  // namespace ptxstep::ptx
