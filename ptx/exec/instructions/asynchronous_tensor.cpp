// Copies through tensor maps, and the instructions that change a map.

#include <utility>

#include "base/text.hpp"
#include "ptx/exec/async/tensor_copy.hpp"
#include "ptx/exec/async/transfer.hpp"
#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"

namespace ptxstep::ptx {
namespace {

// A tensor copy's op has its rank in `modes.count`, and these flags in `target`.
constexpr std::uint32_t tensor_im2col_flag = 1;
constexpr std::uint32_t tensor_multicast_flag = 2;
constexpr std::uint32_t tensor_pair_flag = 4;
constexpr std::uint32_t tensor_four_rows_flag = 8;

// The slots of a tensor copy's op. Only a load has the last two.
constexpr std::size_t tensor_tile_slot = 0;
constexpr std::size_t tensor_map_slot = 1;
constexpr std::size_t tensor_start_slots = 2;
constexpr std::size_t tensor_mbarrier_slot = 7;
constexpr std::size_t tensor_halves_slot = 8;  // A mask of blocks, then three im2col offsets.

std::uint64_t pack_tensor_halves(const Sources& in, const Modes& /*modes*/) {
  return in.a | in.b << 16 | in.c << 32 | in.d << 48;
}

TensorRequest tensor_request_of(const Site& site) {
  const auto& [op, warp, lane] = site;
  TensorRequest request{.map_address = warp.get<std::uint64_t>(op.slots[tensor_map_slot], lane),
                        .rank = op.modes.count,
                        .is_im2col = (op.target & tensor_im2col_flag) != 0};
  for (std::size_t i = 0; i < request.rank; ++i) {
    request.start[i] = warp.get<std::int32_t>(op.slots[tensor_start_slots + i], lane);
  }
  for (std::size_t i = 1; i <= 4 && (op.target & tensor_four_rows_flag) != 0; ++i) {
    request.rows.push_back(warp.get<std::int32_t>(op.slots[tensor_start_slots + i], lane));
  }
  return request;
}

void run_tensor_load(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const auto halves = std::bit_cast<std::array<std::uint16_t, 4>>(
        warp.get<std::uint64_t>(op.slots[tensor_halves_slot], lane));
    TensorRequest request = tensor_request_of(site);
    request.offsets = {0, halves[1], halves[2], halves[3]};
    const bool multicasts = (op.target & tensor_multicast_flag) != 0;
    const auto given = warp.get<std::uint64_t>(op.slots[tensor_mbarrier_slot], lane);
    for_each_recipient(multicasts ? std::optional(halves[0]) : std::nullopt,
                       warp.get<std::uint64_t>(op.slots[tensor_tile_slot], lane), given,
                       [&](std::uint64_t tile, std::uint64_t mbarrier) {
                         // In each pair, the block that is signalled has the given one's parity.
                         if ((op.target & tensor_pair_flag) != 0) {
                           mbarrier = in_block_of_rank(mbarrier,
                                                       rank_holding(*warp.block, mbarrier) / 2 * 2 +
                                                           rank_holding(*warp.block, given) % 2);
                         }
                         const std::uint32_t bytes = load_tensor_box(site, request, tile);
                         signal_bytes(site, Space::Shared, mbarrier, bytes);
                       });
  }
}

void run_tensor_store(const Op& op, Warp& warp, LaneMask lanes) {
  const auto operation = op.modes.variant_as<math::Reduction>();
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    store_tensor_box(
        site, tensor_request_of(site), warp.get<std::uint64_t>(op.slots[tensor_tile_slot], lane),
        operation == math::Reduction::Exchange ? std::nullopt : std::optional(operation));
  }
}

class TensorCopyLowering {
 public:
  explicit TensorCopyLowering(Decoder& d) : d_(d), has_policy_(d.take(Modifier::L2CacheHint)) {
    using enum Modifier;
    modes_.count =
        static_cast<std::uint8_t>(d.take_one_of({Rank1, Rank2, Rank3, Rank4, Rank5}) + 1);
  }

  void lower() {
    const Space to = d_.take_space();
    if (to == Space::Shared) {
      lower_load();
    } else if (to != Space::Global) {
      d_.unsupported("this form's state spaces");
    } else if (d_.take(Modifier::Prefetch)) {
      lower_prefetch();
    } else {
      lower_store();
    }
  }

 private:
  void lower_load() {
    take_space_of(d_, Space::Global);
    take_mode(Modifier::Im2col);
    take_signal(d_);
    const bool multicasts = d_.take(Modifier::MulticastCluster);
    flags_ |= d_.take_any({Modifier::CtaGroup1, Modifier::CtaGroup2}) == 1 ? tensor_pair_flag : 0;
    flags_ |= multicasts ? tensor_multicast_flag : 0;
    slots_[tensor_tile_slot] = next_whole_address(d_, Space::Shared);
    next_box();
    slots_[tensor_mbarrier_slot] = next_whole_address(d_, Space::Shared);
    slots_[tensor_halves_slot] = next_halves(multicasts);
    emit(run_tensor_load);
  }

  void lower_prefetch() {
    d_.take_one_of({Modifier::L2});
    take_mode(Modifier::Im2col);
    next_box();
    next_halves(false);
    emit(do_nothing);
  }

  void lower_store() {
    take_space_of(d_, Space::Shared);
    take_mode(Modifier::Im2colNoOffs);
    d_.take_one_of({Modifier::BulkGroup});
    const bool reduces = d_.take(Modifier::Reduce);
    modes_.set_variant(reduces ? take_bulk_reduction(d_) : math::Reduction::Exchange);
    d_.kernel().output().needs_block_order |= reduces;
    next_box();
    slots_[tensor_tile_slot] = next_whole_address(d_, Space::Shared);
    emit(run_tensor_store);
  }

  void take_mode(Modifier im2col) {
    if (modes_.count == 2 && d_.take_any({Modifier::TileGather4, Modifier::TileScatter4})) {
      flags_ |= tensor_four_rows_flag;
    } else if (!d_.take(Modifier::Tile) && modes_.count >= 3 && d_.take(im2col)) {
      flags_ |= tensor_im2col_flag;
    }
  }

  /// `[map, {x, y}]`
  void next_box() {
    Operand map = d_.next_operand();
    std::vector<Operand> start = std::exchange(map.items, {});
    if (start.size() == 1 && start[0].kind == Operand::Kind::Vector) {
      start = std::exchange(start[0].items, {});
    }
    const std::size_t count = (flags_ & tensor_four_rows_flag) != 0 ? 5 : modes_.count;
    if (map.kind != Operand::Kind::Address || start.size() != count) {
      d_.invalid(fmt::format("a tensor map must come with {}", counted(count, "coordinate")));
    }
    slots_[tensor_map_slot] = whole_address(d_, d_.address(map, Space::Generic), Space::Generic);
    for (std::size_t i = 0; i < start.size(); ++i) {
      slots_.at(tensor_start_slots + i) = d_.source(start[i], Type::S32);
    }
  }

  Slot next_halves(bool has_mask) {
    std::vector<TypedSlot> operands(5, {d_.constant(Type::B16, 0), Type::B16});
    operands[0] = {d_.temporary(Type::B64), Type::B64};
    if ((flags_ & tensor_im2col_flag) != 0) {
      const std::vector<Operand> offsets = next_elements(d_, modes_.count - 2);
      for (std::size_t i = 0; i < offsets.size(); ++i) {
        operands.at(2 + i).slot = d_.source(offsets[i], Type::B16);
      }
    }
    if (has_mask) {
      operands[1].slot = d_.source(Type::B16);
    }
    d_.emit(pack_tensor_halves, operands, {});
    return operands[0].slot;
  }

  void emit(Handler handler) {
    if (has_policy_) {
      d_.source(Type::B64);
    }
    Op& op = d_.emit(handler, {}, modes_);
    std::ranges::copy(slots_, op.slots.begin());
    op.target = flags_;
    // Only the tensor map has the type, and a sum is nearly always of floats.
    if (handler == run_tensor_store &&
        modes_.variant_as<math::Reduction>() == math::Reduction::Add) {
      op.notes |= note_ordered_atomic;
    }
  }

  Decoder& d_;
  bool has_policy_;
  Modes modes_;
  std::uint32_t flags_ = 0;
  std::array<Slot, tensor_halves_slot + 1> slots_{};
};

/// Slots: the map, the value. `target` is the dimension.
void run_tensormap_replace(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    replace_tensor_field({op, warp, lane}, op.modes.space,
                         warp.get<std::uint64_t>(op.slots[0], lane),
                         op.modes.variant_as<TensorField>(), op.target,
                         warp.get_bits(op.slots[1], lane, width_of(op.modes.type)));
  }
}

std::uint32_t next_count_below(Decoder& d, std::uint32_t limit) {
  const std::uint32_t count = next_count(d);
  if (count >= limit) {
    d.unsupported(fmt::format("values above {} here", limit - 1));
  }
  return count;
}

Slot next_tensor_field_value(Decoder& d, TensorField field, Type type) {
  switch (field) {
    case TensorField::Element:
      return d.constant(type, next_count_below(d, 13));
    case TensorField::Interleave:
      return d.constant(type, next_count_below(d, 3));
    case TensorField::Swizzle:
      return d.constant(type, next_count_below(d, 4));
    case TensorField::Fill:
      return d.constant(type, next_count_below(d, 2));
    default:
      return d.source(type);
  }
}

void lower_tensormap_replace(Decoder& d) {
  d.take_one_of({Modifier::Tile});
  d.take_one_of({Modifier::B1024});
  const auto field = static_cast<TensorField>(d.take_one_of(
      {Modifier::GlobalAddress, Modifier::Rank, Modifier::Elemtype, Modifier::InterleaveLayout,
       Modifier::SwizzleMode, Modifier::FillMode, Modifier::BoxDim, Modifier::GlobalDim,
       Modifier::GlobalStride, Modifier::ElementStride}));
  const bool is_wide = field == TensorField::Address || field == TensorField::Pitch;
  Modes modes{.type = d.take_type({is_wide ? Type::B64 : Type::B32}), .space = d.take_space()};
  modes.set_variant(field);
  const Header& header = d.kernel().module();
  if (field == TensorField::Pitch &&
      std::pair(header.version_major, header.version_minor) < std::pair(8, 5)) {
    d.unsupported(".global_stride before PTX 8.5, whose unit depends on the version of ptxas");
  }
  const Slot map = next_whole_address(d, modes.space);
  const std::uint32_t dimensions = largest_tensor_rank - (field == TensorField::Pitch ? 1 : 0);
  const std::uint32_t dimension =
      field >= TensorField::BoxSize ? next_count_below(d, dimensions) : 0;
  const Slot value = next_tensor_field_value(d, field, modes.type);
  d.emit(run_tensormap_replace, {map, value}, modes).target = dimension;
}

/// Slots: destination, source. The warp makes one copy.
void run_tensormap_copy(const Op& op, Warp& warp, LaneMask lanes) {
  const Site site{op, warp, first_lane(lanes)};
  const auto whole_map = [&](AccessKind kind, Space space, Slot address) {
    return locate_range(site, {kind, space, 4}, warp.get<std::uint64_t>(address, site.lane),
                        tensor_map_bytes);
  };
  const std::byte* from = whole_map(AccessKind::Load, Space::Shared, op.slots[1]);
  std::byte* to = whole_map(AccessKind::Store, Space::Global, op.slots[0]);
  copy_located(site, to, from, tensor_map_bytes);
}

void lower_tensormap_copy(Decoder& d) {
  take_space_of(d, Space::Global);
  take_space_of(d, Space::Shared);
  for (const Modifier modifier :
       {Modifier::TensormapGeneric, Modifier::Release, Modifier::Sync, Modifier::Aligned}) {
    d.take_one_of({modifier});
  }
  d.take_one_of({Modifier::Cta, Modifier::Cluster, Modifier::Gpu, Modifier::Sys});
  const auto meet = [&] {
    d.emit(do_nothing, {d.constant(Type::B32, all_lanes)}).flow = Flow::Collective;
  };
  meet();
  const Slot to = next_whole_address(d, Space::Global);
  const Slot from = next_whole_address(d, Space::Shared);
  if (next_count(d) != tensor_map_bytes) {
    d.invalid("the size must be 128");
  }
  d.emit(run_tensormap_copy, {to, from});
  meet();
}

}  // namespace

void lower_cp_tensor(Decoder& d) { TensorCopyLowering(d).lower(); }

void lower_tensormap(Decoder& d) {
  if (d.take_one_of({Modifier::Replace, Modifier::CpFenceproxy}) == 0) {
    lower_tensormap_replace(d);
  } else {
    lower_tensormap_copy(d);
  }
}

}  // namespace ptxstep::ptx
