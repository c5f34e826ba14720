#pragma once

#include "harness/spec/buffers.hpp"

namespace ptxstep {

/// Reads the object under "texture" or "surface". If it defines a buffer, that is called `name`.
TextureSpec read_texture_spec(const JsonNode& node, const std::string& name, BufferSpecs& buffers);

}  // namespace ptxstep
