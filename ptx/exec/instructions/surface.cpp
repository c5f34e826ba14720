// suld, sust and sured, which address a surface's bytes.

#include <atomic>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/instructions/texture_operands.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/texture/sampling.hpp"

namespace ptxstep::ptx {
namespace {

/// What an access outside the surface does.
enum class SurfaceEdge : std::uint8_t { Trap, Clamp, Zero };
enum class SurfaceReduction : std::uint8_t { Add, Min, Max, And, Or };

// The slots of an access: the object and layer, up to four values, and three coordinates.
constexpr std::size_t first_surface_value_slot = 1;
constexpr std::size_t first_surface_coordinate_slot = 5;

/// Returns null for an access that is to be dropped.
std::byte* locate_in_surface(const Site& site, AccessKind kind) {
  const auto& [op, warp, lane] = site;
  const ObjectAndLayer named(warp.get<std::uint64_t>(op.slots[0], lane));
  const Texture& surface = texture_with_handle(site, named.handle, true);
  const TextureLevel level = surface.level(0);
  const std::uint32_t size = width_of(op.modes.type) * op.modes.count;
  const auto coordinate = [&](std::size_t axis) -> std::int64_t {
    return warp.get<std::int32_t>(op.slots[first_surface_coordinate_slot + axis], lane);
  };
  const std::array asked{coordinate(0), coordinate(1), coordinate(2) + named.layer};
  const auto describe = [&](std::string_view what) {
    return fmt::format("{}-byte {} byte {} of row {} of slice {} {}", size, verb_for(kind),
                       asked[0], asked[1], asked[2], what);
  };
  if (asked[0] % size != 0) {
    raise_fault(site, FindingKind::Misaligned,
                describe(fmt::format("of a surface is not aligned to {} bytes", size)));
  }
  const std::array<std::int64_t, 3> last{
      static_cast<std::int64_t>(align_down(level.pitch, size)) - size, level.height - 1,
      level.slices - 1};
  std::array<std::int64_t, 3> at{};
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    at[axis] = std::min(std::max<std::int64_t>(asked[axis], 0), last[axis]);
  }
  const auto edge = op.modes.variant_as<SurfaceEdge>();
  if (at != asked && edge == SurfaceEdge::Trap) {
    raise_fault(site, FindingKind::OutOfBounds,
                describe(fmt::format("is outside a surface of {} bytes by {} by {}", level.pitch,
                                     level.height, level.slices)));
  }
  if (at[0] < 0 || (at != asked && edge == SurfaceEdge::Zero)) {
    return nullptr;
  }
  const auto [x, y, z] = std::bit_cast<std::array<std::uint64_t, 3>>(at);
  // A packed row need not start at a multiple of the access's size.
  const Access access{kind, Space::Global,
                      kind == AccessKind::Atomic ? size : std::min(size, surface.texel_size())};
  return locate_range(site, access,
                      surface.address.value + (z * level.height + y) * level.pitch + x, size);
}

template <AccessKind Kind>
void run_surface_move(const Op& op, Warp& warp, LaneMask lanes) {
  const std::uint32_t size = width_of(op.modes.type);
  const std::uint32_t lane_bytes = lane_width(op.modes.type);
  for (const unsigned lane : Lanes(lanes)) {
    std::byte* at = locate_in_surface({op, warp, lane}, Kind);
    for (std::size_t i = 0; i < op.modes.count; ++i) {
      const Slot slot = op.slots.at(first_surface_value_slot + i);
      std::uint64_t bits = Kind == AccessKind::Store ? warp.get_bits(slot, lane, lane_bytes) : 0;
      if constexpr (Kind == AccessKind::Load) {
        if (at != nullptr) {
          std::memcpy(&bits, at + i * size, size);
        }
        warp.set_bits(slot, lane, lane_bytes, bits);
      } else if (at != nullptr) {
        std::memcpy(at + i * size, &bits, size);
      }
    }
  }
}

template <typename T>
T reduced_on_surface(SurfaceReduction reduction, T old, T value) {
  using Bits = std::make_unsigned_t<T>;
  switch (reduction) {
    case SurfaceReduction::Add:
      return static_cast<T>(static_cast<Bits>(old) + static_cast<Bits>(value));
    case SurfaceReduction::Min:
      return std::min(old, value);
    case SurfaceReduction::Max:
      return std::max(old, value);
    case SurfaceReduction::And:
      return old & value;
    default:
      return old | value;
  }
}

/// `target` is the SurfaceReduction.
template <typename T>
void run_surface_reduction(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    if (std::byte* at = locate_in_surface({op, warp, lane}, AccessKind::Atomic)) {
      const T value = warp.get<T>(op.slots[first_surface_value_slot], lane);
      const std::atomic_ref<T> place(*reinterpret_cast<T*>(at));
      T old = place.load();
      while (!place.compare_exchange_weak(
          old, reduced_on_surface(static_cast<SurfaceReduction>(op.target), old, value))) {
      }
    }
  }
}

struct SurfaceForm {
  TextureGeometry geometry;
  Modes modes;
};

SurfaceForm take_surface_form(Decoder& d, TypeSet types) {
  using enum Modifier;
  if (!d.take(B)) {
    d.unsupported("formatted stores to surfaces");
  }
  SurfaceForm form{take_texture_geometry(d)};
  d.take_any({Ca, Cg, Cs, Cv, Wb, Wt});
  form.modes = {.type = d.take_type(types), .space = Space::Global, .count = take_vector_length(d)};
  form.modes.set_variant(static_cast<SurfaceEdge>(d.take_one_of({Trap, Clamp, Zero})));
  if (form.modes.count > 4 || form.geometry.is_cubemap) {
    d.invalid("surfaces have no such form");
  }
  return form;
}

Op& emit_surface_access(Decoder& d, Handler handler, const SurfaceForm& form,
                        const TextureAddress& address, const std::vector<Slot>& values) {
  Op& op = d.emit(handler, {address.object_and_layer}, form.modes);
  std::ranges::copy(address.coordinates, op.slots.begin() + first_surface_coordinate_slot);
  std::ranges::copy(values, op.slots.begin() + first_surface_value_slot);
  return op;
}

std::vector<Slot> next_surface_values(Decoder& d, const Modes& modes) {
  std::vector<Slot> values;
  for (const Operand& element : next_elements(d, modes.count)) {
    values.push_back(d.source(element, modes.type, Fit::OrWider));
  }
  return values;
}

constexpr TypeSet surface_move_types = bit_types | TypeSet{Type::B8};

}  // namespace

void lower_suld(Decoder& d) {
  const SurfaceForm form = take_surface_form(d, surface_move_types);
  const std::vector<Operand> elements = next_elements(d, form.modes.count);
  const TextureAddress address = next_texture_address(d, form.geometry, Type::S32);
  std::vector<Slot> results(elements.size());
  std::ranges::transform(elements, results.begin(), [&](const Operand& element) {
    return d.destination(element, form.modes.type, Fit::OrWider);
  });
  emit_surface_access(d, run_surface_move<AccessKind::Load>, form, address, results);
}

void lower_sust(Decoder& d) {
  const SurfaceForm form = take_surface_form(d, surface_move_types);
  const TextureAddress address = next_texture_address(d, form.geometry, Type::S32);
  emit_surface_access(d, run_surface_move<AccessKind::Store>, form, address,
                      next_surface_values(d, form.modes));
}

void lower_sured(Decoder& d) {
  using enum Modifier;
  const std::size_t reduction = d.take_one_of({Add, Min, Max, And, Or});
  const SurfaceForm form = take_surface_form(d, long_integer_types | TypeSet{Type::B32});
  if (form.modes.count != 1) {
    d.invalid("a reduction takes no vector");
  }
  const TextureAddress address = next_texture_address(d, form.geometry, Type::S32);
  const auto choose = []<typename T>(T) -> Handler { return run_surface_reduction<T>; };
  const Type type = form.modes.type;
  const Handler wide = is_signed(type) ? choose(std::int64_t{}) : choose(std::uint64_t{});
  emit_surface_access(d, width_of(type) == 8 ? wide : by_word_type(type, choose), form, address,
                      next_surface_values(d, form.modes))
      .target = static_cast<std::uint32_t>(reduction);
}

}  // namespace ptxstep::ptx
