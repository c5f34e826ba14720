#pragma once

// What the texture and surface instructions have in common.

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

struct TextureGeometry {
  unsigned rank = 1;  ///< How many coordinates follow the layer.
  bool is_layered = false;
  bool is_cubemap = false;
};

/// The parts of `[handle, {layer, x, y, z}]`. Those that the geometry lacks are zero.
struct TextureAddress {
  /// One slot for the two, since an op has few. ObjectAndLayer takes it apart.
  Slot object_and_layer = 0;
  std::array<Slot, 3> coordinates{};
};

struct ObjectAndLayer {
  static constexpr unsigned handle_bits = 48;

  explicit ObjectAndLayer(std::uint64_t both)
      : handle(both % (std::uint64_t{1} << handle_bits)),
        layer(static_cast<std::uint32_t>(both >> handle_bits)) {}

  std::uint64_t handle;
  std::uint32_t layer;
};

TextureGeometry take_texture_geometry(Decoder& d);
/// The handle in an operand such as `[handle]` or `[handle, {x}]`.
Slot texture_handle_in(Decoder& d, const Operand& operand);
TextureAddress next_texture_address(Decoder& d, const TextureGeometry& geometry, Type type);

}  // namespace ptxstep::ptx
