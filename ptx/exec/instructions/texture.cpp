// tex, tld4, and the queries of textures and surfaces.

#include <bit>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/texture_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/texture/gradient_level.hpp"
#include "ptx/exec/texture/sampling.hpp"

namespace ptxstep::ptx {
namespace {

enum class TextureRead : std::uint8_t { Fetch, Sample, SampleLevel, Gather };

// The slots of a read: the object and layer, four results, three coordinates, and the level.
constexpr std::size_t first_texel_slot = 1;
constexpr std::size_t first_coordinate_slot = 5;
constexpr std::size_t mipmap_level_slot = 8;

template <typename T>
T word_in(const Op& op, Warp& warp, unsigned lane, std::size_t slot) {
  return std::bit_cast<T>(warp.get<std::uint32_t>(op.slots[slot], lane));
}

template <typename T>
std::array<T, 3> three_from(const Op& op, Warp& warp, unsigned lane, std::size_t first) {
  return {word_in<T>(op, warp, lane, first), word_in<T>(op, warp, lane, first + 1),
          word_in<T>(op, warp, lane, first + 2)};
}

/// `target` is the channel to gather, and `offset` the note for a result that was blended.
void run_texture_read(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const ObjectAndLayer named(warp.get<std::uint64_t>(op.slots[0], lane));
    TextureReader reader(site, texture_with_handle(site, named.handle, false), named.layer);
    const auto point = three_from<float>(op, warp, lane, first_coordinate_slot);
    Texel texel{};
    switch (op.modes.variant_as<TextureRead>()) {
      case TextureRead::Fetch:
        texel = reader.fetch(three_from<std::int32_t>(op, warp, lane, first_coordinate_slot));
        break;
      case TextureRead::Sample:
        texel = reader.sample(point, std::nullopt);
        break;
      case TextureRead::SampleLevel:
        texel = reader.sample(point, word_in<float>(op, warp, lane, mipmap_level_slot));
        break;
      case TextureRead::Gather:
        texel = reader.gather(point, op.target);
        break;
    }
    for (std::size_t i = 0; i < texel.size(); ++i) {
      warp.set(op.slots[first_texel_slot + i], lane, texel[i]);
    }
    warp.block->tally->notes |= reader.has_blended() ? op.offset : 0;
  }
}

/// Slots: the level, the object and layer, and two gradients of three parts each.
void run_level_for_gradients(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const ObjectAndLayer named(warp.get<std::uint64_t>(op.slots[1], lane));
    const float level = level_for_gradients(
        texture_with_handle({op, warp, lane}, named.handle, false),
        three_from<float>(op, warp, lane, 2), three_from<float>(op, warp, lane, 5));
    warp.set(op.slots[0], lane, std::bit_cast<std::uint32_t>(level));
  }
}

Slot next_gradients(Decoder& d, const TextureGeometry& geometry, Slot object_and_layer) {
  if (geometry.is_cubemap) {
    d.unsupported("gradients in a cubemap");
  }
  std::array<Slot, 6> parts{};
  parts.fill(d.constant(Type::F32, 0));
  for (const std::size_t first : {0U, 3U}) {
    const std::vector<Operand> given = d.parts_of(d.next_operand());
    for (std::size_t axis = 0; axis < std::min<std::size_t>(geometry.rank, given.size()); ++axis) {
      parts.at(first + axis) = d.source(given[axis], Type::F32);
    }
  }
  d.note_approximation("tex.grad");
  const Slot level = d.temporary(Type::F32);
  Op& op = d.emit(run_level_for_gradients, {level, object_and_layer});
  std::ranges::copy(parts, op.slots.begin() + 2);
  return level;
}

/// `level_form` is 0 for the first level, 1 for a given one, and 2 for gradients.
void lower_texture_read(Decoder& d, std::optional<std::size_t> gathered, std::size_t level_form) {
  const TextureGeometry geometry = take_texture_geometry(d);
  if (!d.take(Modifier::V4)) {
    d.unsupported("texels that are read as halves");
  }
  const Type type = d.take_type({Type::U32, Type::S32, Type::F32});
  const Type coordinate_type = d.take_type({Type::S32, Type::F32});
  const auto [results, is_resident] = d.next_pair();
  const TextureAddress address = next_texture_address(d, geometry, coordinate_type);
  Slot level = d.constant(Type::F32, 0);
  if (level_form != 0 && coordinate_type != Type::F32) {
    d.unsupported("mipmap levels with integer coordinates");
  } else if (level_form != 0) {
    level = level_form == 1 ? d.source(Type::F32)
                            : next_gradients(d, geometry, address.object_and_layer);
  }
  const std::vector<Operand> channels = d.parts_of(results);
  if (channels.size() != Texel().size()) {
    d.invalid("the vector must have 4 elements");
  }
  std::array<Slot, 9> slots{address.object_and_layer};
  for (std::size_t i = 0; i < channels.size(); ++i) {
    slots.at(first_texel_slot + i) = d.destination(channels[i], type);
  }
  std::ranges::copy(address.coordinates, slots.begin() + first_coordinate_slot);
  slots[mipmap_level_slot] = level;

  const std::string blending = "linear filtering";
  Modes modes;
  const TextureRead sample = level_form == 0 ? TextureRead::Sample : TextureRead::SampleLevel;
  const TextureRead read = coordinate_type == Type::S32 ? TextureRead::Fetch : sample;
  modes.set_variant(gathered ? TextureRead::Gather : read);
  Op& op = d.emit(run_texture_read, {}, modes);
  op.slots = slots;
  op.target = static_cast<std::uint32_t>(gathered.value_or(0));
  op.offset = d.kernel().approximation_note(blending);
  if (is_resident.kind != Operand::Kind::Sink) {
    d.emit(move_handler(Type::Pred), {d.destination(is_resident, Type::Pred), true_slot});
  }
}

/// Slots: the result, and the handle. `target` chooses the answer, and the variant is 1 for a
/// surface.
void run_texture_query(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Texture& texture = texture_with_handle(
        {op, warp, lane}, warp.get<std::uint64_t>(op.slots[1], lane), op.modes.variant != 0);
    const std::array answers{texture.width, std::max(texture.height, 1U),
                             std::max(texture.depth, 1U), texture.layers, texture.level_count()};
    warp.set(op.slots[0], lane, answers.at(op.target));
  }
}

}  // namespace

void lower_tex(Decoder& d) {
  using enum Modifier;
  lower_texture_read(d, std::nullopt, d.take_any({Base, Level, Grad}).value_or(0));
}

void lower_tld4(Decoder& d) {
  using enum Modifier;
  lower_texture_read(d, d.take_one_of({R, G, B, A}), 0);
}

void lower_texture_query(Decoder& d) {
  using enum Modifier;
  const auto asked = d.take_any({Width, Height, Depth, ArraySize, NumMipmapLevels});
  if (!asked) {
    d.unsupported("queries of anything but sizes");
  }
  d.take_type({Type::B32});
  const Slot result = d.destination(Type::B32);
  const Slot handle = texture_handle_in(d, d.next_operand());
  Modes modes;
  modes.set_variant(d.instruction().is(Opcode::Suq));
  d.emit(run_texture_query, {result, handle}, modes).target = static_cast<std::uint32_t>(*asked);
}

}  // namespace ptxstep::ptx
