#pragma once

#include <vector>

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

/// Copies a value of `size` bytes, lowest part first. Each side cuts it into a power of two of
/// equal parts, of at most 8 bytes.
void regroup(Decoder& d, const std::vector<Slot>& to, std::vector<Slot> from, std::size_t size);

}  // namespace ptxstep::ptx
