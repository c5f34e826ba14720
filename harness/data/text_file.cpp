#include "harness/data/text_file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>

#include <iconv.h>
#include <utf8cpp/utf8.h>

namespace ptxstep {
namespace {

using namespace std::string_view_literals;

struct WideEncoding {
  const char* name;
  std::string_view byte_order_mark;
  std::string_view first_character;  ///< An ASCII character; 'x' is its nonzero byte.
};

/// UTF-32 comes first, because its patterns begin with those of UTF-16.
constexpr std::array<WideEncoding, 4> wide_encodings{{
    {"UTF-32LE", "\xFF\xFE\0\0"sv, "x\0\0\0"sv},
    {"UTF-32BE", "\0\0\xFE\xFF"sv, "\0\0\0x"sv},
    {"UTF-16LE", "\xFF\xFE"sv, "x\0"sv},
    {"UTF-16BE", "\xFE\xFF"sv, "\0x"sv},
}};

const char* detect_wide_encoding(std::string_view bytes) {
  std::string pattern(bytes.substr(0, 4));
  std::ranges::replace_if(pattern, [](char c) { return c != '\0'; }, 'x');
  for (const WideEncoding& encoding : wide_encodings) {
    if (bytes.starts_with(encoding.byte_order_mark) ||
        pattern.starts_with(encoding.first_character)) {
      return encoding.name;
    }
  }
  return nullptr;
}

/// Empty if the bytes are not valid in the encoding.
std::optional<std::string> convert_to_utf8(std::string& bytes, const char* encoding) {
  iconv_t opened = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw SystemError("the C library cannot convert text from {}", encoding);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, ::iconv_close);
  std::string text;
  std::string piece(64 * kib, '\0');
  char* in = bytes.data();
  std::size_t in_left = bytes.size();
  while (in_left != 0) {
    char* out = piece.data();
    std::size_t out_left = piece.size();
    const std::size_t result = ::iconv(converter.get(), &in, &in_left, &out, &out_left);
    if (result == SIZE_MAX && errno != E2BIG) {
      return std::nullopt;
    }
    text.append(piece.data(), out);
  }
  return text;
}

void drop_byte_order_marks(std::string& text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  std::size_t start = 0;
  while (std::string_view(text).substr(start).starts_with(mark)) {
    start += mark.size();
  }
  text.erase(0, start);
}

void normalize_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) {
    return;
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // A file that went through two conversions ends its lines with CR CR LF.
    const std::string_view rest = std::string_view(text).substr(i);
    if (!rest.starts_with("\r\n") && !rest.starts_with("\r\r\n")) {
      text[kept++] = text[i] == '\r' ? '\n' : text[i];
    }
  }
  text.resize(kept);
}

}  // namespace

// The libraries that detect encodings go by statistics, and misread short files. These rules do
// not.
std::optional<std::string> to_utf8(std::string bytes) {
  // The mark is dropped before decoding too, in case the rest was edited as Latin-1.
  drop_byte_order_marks(bytes);
  if (const char* encoding = detect_wide_encoding(bytes)) {
    std::optional<std::string> text = convert_to_utf8(bytes, encoding);
    if (text) {
      drop_byte_order_marks(*text);
    }
    return text;
  }
  if (utf8::is_valid(bytes.begin(), bytes.end())) {
    return bytes;
  }
  // Windows-1252 has characters where Latin-1 has most of its C1 controls, and lacks the rest.
  std::optional<std::string> text = convert_to_utf8(bytes, "WINDOWS-1252");
  return text ? std::move(text) : convert_to_utf8(bytes, "ISO-8859-1");
}

std::string decode_text(std::string bytes, std::string_view name) {
  const char* const wide_encoding = detect_wide_encoding(bytes);
  std::optional<std::string> decoded = to_utf8(std::move(bytes));
  if (!decoded) {
    throw InputError("{}: it starts like {} text, but is damaged or is not text", name,
                     wide_encoding ? wide_encoding : "UTF-8");
  }
  std::string text = std::move(*decoded);
  // Text dumped from a C string keeps its terminator, and DOS tools end a file with Ctrl-Z.
  text.erase(text.find_last_not_of("\0\x1A"sv) + 1);
  normalize_line_ends(text);
  if (const std::size_t zero = text.find('\0'); zero != std::string::npos) {
    const auto line = std::ranges::count(std::string_view(text).substr(0, zero), '\n') + 1;
    throw InputError("{}:{}: it is not a text file: it holds a zero byte", name, line);
  }
  return text;
}

std::string read_text_file(const fs::path& path, std::uint64_t limit) {
  return decode_text(read_file(path, limit), path.string());
}

}  // namespace ptxstep
