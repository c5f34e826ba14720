#include "ptx/exec/instructions/texture_operands.hpp"

#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

std::uint64_t pack_object_and_layer(const Sources& in, const Modes& /*modes*/) {
  constexpr std::uint64_t max_handle = (std::uint64_t{1} << ObjectAndLayer::handle_bits) - 1;
  return std::min(in.a, max_handle) | in.b << ObjectAndLayer::handle_bits;
}

}  // namespace

TextureGeometry take_texture_geometry(Decoder& d) {
  using enum Modifier;
  constexpr auto geometries = std::to_array<TextureGeometry>(
      {{1}, {2}, {3}, {1, true}, {2, true}, {3, false, true}, {3, true, true}});
  const auto found = d.take_any({Rank1, Rank2, Rank3, A1d, A2d, Cube, Acube});
  if (!found) {
    d.unsupported("multisampled textures");
  }
  return geometries.at(*found);
}

Slot texture_handle_in(Decoder& d, const Operand& operand) {
  const Operand handle{.kind = Operand::Kind::Name, .name = operand.name};
  if (operand.kind != Operand::Kind::Address || operand.value != 0 || operand.items.size() > 1 ||
      !d.find_register(handle)) {
    d.unsupported("texture references and separate samplers");
  }
  return d.source(handle, Type::B64);
}

TextureAddress next_texture_address(Decoder& d, const TextureGeometry& geometry, Type type) {
  const Operand& operand = d.next_operand();
  const Slot handle = texture_handle_in(d, operand);
  const std::vector<Operand> given =
      operand.items.empty() ? std::vector<Operand>() : d.parts_of(operand.items[0]);
  const std::size_t first = geometry.is_layered ? 1 : 0;
  if (given.size() < first + geometry.rank) {
    d.invalid(fmt::format("it needs {}", counted(first + geometry.rank, "coordinate")));
  }
  const Slot zero = d.constant(Type::B32, 0);
  const Slot layer = geometry.is_layered ? d.source(given[0], Type::U32) : zero;
  TextureAddress address{d.temporary(Type::B64), {zero, zero, zero}};
  for (std::size_t axis = 0; axis < geometry.rank; ++axis) {
    address.coordinates.at(axis) = d.source(given[first + axis], type);
  }
  d.emit(pack_object_and_layer,
         {{address.object_and_layer, Type::B64}, {handle, Type::B64}, {layer, Type::U32}}, {});
  return address;
}

}  // namespace ptxstep::ptx
