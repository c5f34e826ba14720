#pragma once

#include <vector>

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

/// Copies a value of `size` bytes. `to` and `from` each hold it in equal parts, lowest first. The
/// number of parts is a power of two, and a part has at most 8 bytes.
void regroup(Decoder& d, const std::vector<Slot>& to, std::vector<Slot> from, std::size_t size);

}  // namespace ptxstep::ptx
