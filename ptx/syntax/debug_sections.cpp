#include "ptx/syntax/debug_sections.hpp"

#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ptx/syntax/lexer.hpp"

namespace ptxstep::ptx {

SectionReader::SectionReader(const Module& module, std::string_view name) {
  const auto [first, last] = module.sections.equal_range(name);
  for (const auto& [same_name, body] : std::ranges::subrange(first, last)) {
    Lexer lexer(body, module.file_name);
    std::uint32_t size = 1;
    while (!lexer.at(TokenKind::End)) {
      const Token token = lexer.next();
      const auto type =
          token.kind == TokenKind::Directive ? parse_type(token.text.substr(1)) : std::nullopt;
      if (type) {
        size = std::min(width_of(*type), 8U);
      } else if (token.kind != TokenKind::Punctuation && !lexer.accept(":")) {
        std::string_view digits = token.text;
        if (token.kind != TokenKind::Number) {
          names_[bytes_.size()] = token.text;
          digits = lexer.accept("+") || lexer.accept("-") ? lexer.next().text : "0";
        }
        const std::uint64_t value = parse_unsigned(digits).value_or(0);
        const ByteSpan data = std::as_bytes(std::span(&value, 1)).first(size);
        bytes_.insert(bytes_.end(), data.begin(), data.end());
      }
    }
  }
}

std::uint64_t SectionReader::number(std::size_t size) {
  if (!fits_within(position, size, bytes_.size())) {
    throw InputError("a section of debug information ends early");
  }
  std::uint64_t value = 0;
  std::memcpy(&value, bytes_.data() + position, std::min(size, sizeof value));
  position += size;
  return value;
}

std::uint64_t SectionReader::leb128() {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    const std::uint64_t byte = number(1);
    value |= shift < 64 ? (byte & 0x7FU) << shift : 0;
    if (byte < 0x80) {
      return value;
    }
  }
}

std::string SectionReader::text() {
  std::string result;
  while (const std::uint64_t byte = number(1)) {
    result += static_cast<char>(byte);
  }
  return result;
}

std::string_view SectionReader::name() const {
  const auto found = names_.find(position);
  return found == names_.end() ? std::string_view() : found->second;
}

}  // namespace ptxstep::ptx
