#pragma once

#include <vector>

#include "base/texture.hpp"
#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {

std::vector<Texture> all_textures();
/// An array is packed device memory here, at an address that the program never learns.
CUDA_MEMCPY3D with_arrays_as_memory(CUDA_MEMCPY3D copy);

}  // namespace ptxstep::stand_in
