#pragma once

// An NVTX range may carry a struct, whose fields the program has described by name.

#include <cstdint>
#include <span>
#include <string_view>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

namespace ptxstep {

/// Does nothing for any other of NVTX's extensions.
void install_payload_handlers(std::uint16_t extension, std::span<std::intptr_t> slots);

/// The registered string in the field of this name, or null.
const char* text_in_payload(const nvtxEventAttributes_t& attributes, std::string_view field);

}  // namespace ptxstep
