#include "investigate/export/cpp_text.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace ptxstep {

std::string cpp_literal(std::string_view bytes) {
  std::string literal = "\"";
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    // Question marks could form a trigraph. Octal escapes end after three digits, unlike hex ones.
    if (byte < ' ' || byte > '~' || contains("\"\\?", {&c, 1})) {
      literal += fmt::format("\\{:03o}", byte);
    } else {
      literal += c;
    }
  }
  return literal + '"';
}

std::string cpp_literal_to_print(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return cpp_literal(line);
}

}  // namespace ptxstep
