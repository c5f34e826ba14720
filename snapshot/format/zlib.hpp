#pragma once

// What ZIP files need of zlib. It is loaded when first used, so that the recorder, which shares
// this code, never brings it into a program that has a copy of its own.

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

/// The CRC-32 of some bytes followed by `bytes`, given theirs. That of no bytes is 0.
std::uint32_t extend_crc(std::uint32_t crc, ByteSpan bytes);

/// Inflates a raw deflate stream into `out`. False unless it is whole and gives `size` bytes.
bool inflate_to_file(const FilePart& deflated, std::uint64_t size, const File& out);

}  // namespace ptxstep
