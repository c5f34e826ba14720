#pragma once

#include <cstdint>
#include <optional>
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

/// Only changes the encoding, and drops a byte order mark. Empty for damaged UTF-16 or UTF-32.
std::optional<std::string> to_utf8(std::string bytes);

}  // namespace ptxstep
