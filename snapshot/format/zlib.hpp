#pragma once

// The zlib functions that ZIP files need. zlib is loaded on first use, so that the capture library,
// which shares this code, never loads it into a program that has its own copy.

#include "snapshot/format/file_part.hpp"

namespace ptxstep {

/// Extends the running CRC-32 `crc` with `bytes`. Start from 0.
std::uint32_t extend_crc(std::uint32_t crc, ByteSpan bytes);

/// Inflates a raw deflate stream into `out`. False unless the stream is complete with `size` bytes.
bool inflate_to_file(const FilePart& deflated, std::uint64_t size, const File& out);

}  // namespace ptxstep
