#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace ptxstep {

/// A text file as UTF-8 with LF line ends. It may be saved as UTF-8, UTF-16 or UTF-32, with or
/// without a byte order mark, or as Latin-1. Throws InputError if it is not text, or holds more
/// than `limit` bytes.
std::string read_text_file(const fs::path& path, std::uint64_t limit = gib);

/// The same for bytes in memory. `name` is for messages.
std::string decode_text(std::string bytes, std::string_view name);

}  // namespace ptxstep
