#include "tests/fuzz/mutator.hpp"

#include <array>
#include <cctype>

#include <fmt/ranges.h>

#include "base/text.hpp"
#include "tests/fuzz/input.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t maximum);

namespace ptxstep::fuzz {
namespace {

/// The powers of two at which sums and products overflow, or a page or a warp ends.
constexpr std::array<unsigned, 18> telling_powers{0,  1,  2,  3,  4,  5,  6,  7,  8,
                                                  10, 15, 16, 24, 31, 32, 40, 62, 63};

bool is_in_a_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '%' || c == '$';
}

bool starts_a_number(std::string_view word) {
  return !word.empty() && word[0] >= '0' && word[0] <= '9';
}

/// The first word at or after `place`, or the empty end of the text.
std::string_view word_near(std::string_view text, std::size_t place) {
  while (place < text.size() && !is_in_a_word(text[place])) {
    ++place;
  }
  std::size_t end = place;
  while (end < text.size() && is_in_a_word(text[end])) {
    ++end;
  }
  while (place > 0 && place < text.size() && is_in_a_word(text[place - 1])) {
    --place;
  }
  return text.substr(place, end - place);
}

std::size_t place_in(std::string_view text, std::string_view piece) {
  return static_cast<std::size_t>(piece.data() - text.data());
}

/// From just after one of `marks` to just after the next.
std::string_view stretch_around(std::string_view text, std::size_t place, std::string_view marks) {
  const std::size_t start = text.substr(0, place).find_last_of(marks) + 1;
  return text.substr(start, std::min(text.find_first_of(marks, start), text.size()) + 1 - start);
}

/// Words of one sort can often stand for each other: two modifiers, two keys, two numbers.
std::pair<char, bool> sort_of_word(std::string_view text, std::string_view word) {
  const std::size_t place = place_in(text, word);
  return {place == 0 ? '\n' : text[place - 1], starts_a_number(word)};
}

std::string with_piece_replaced(std::string_view text, std::string_view piece,
                                std::string_view replacement) {
  return std::string(text).replace(place_in(text, piece), piece.size(), replacement);
}

std::string repeated_up_to(std::string_view piece, std::size_t size) {
  std::string repeated(piece);
  while (!repeated.empty() && repeated.size() < size) {
    repeated += repeated;
  }
  return repeated;
}

std::string changed_by_libfuzzer(std::string_view bytes) {
  std::string changed(bytes);
  changed.resize(bytes.size() + 64);
  changed.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(changed.data()), bytes.size(),
                                  changed.size()));
  return changed;
}

}  // namespace

std::string Mutator::changed_number(std::string_view number) {
  const std::uint64_t old = parse_unsigned(number).value_or(0);
  const std::uint64_t power = std::uint64_t{1} << any_of(telling_powers);
  const std::uint64_t value = any_of(std::array<std::uint64_t, 9>{
      0, old + 1, old - 1, old * 2, old + power, power, power - 1, power + 1, 0 - power});
  if (number.starts_with("0x")) {
    return fmt::format("{:#x}", value);
  }
  return below(3) == 0 ? std::to_string(static_cast<std::int64_t>(value)) : std::to_string(value);
}

std::string Mutator::changed_text(std::string_view text, std::string_view donor) {
  const auto any_word = [&](std::string_view from, const auto& suits) {
    std::string_view word;
    for (int tries = 0; tries < 24 && (tries == 0 || !suits(word)); ++tries) {
      word = word_near(from, below(from.size() + 1));
    }
    return word;
  };
  const auto is_any = [](std::string_view word) { return !word.empty(); };
  const std::string_view word = any_word(text, is_any);
  const std::string_view marks =
      any_of(std::array<std::string_view, 5>{"\n", "\n", ";\n", ",\n", ".,;:[](){} \n"});
  const std::string_view stretch = stretch_around(text, place_in(text, word), marks);
  const std::string given(stretch_around(donor, place_in(donor, any_word(donor, is_any)), marks));

  if (below(64) == 0) {
    // Many of one thing show deep recursion and quadratic work.
    const std::size_t start = below(text.size() + 1);
    const std::string_view piece = below(2) == 0 ? stretch : text.substr(start, 1 + below(3));
    return with_piece_replaced(text, piece, repeated_up_to(piece, 1U << (8 + below(9))));
  }
  switch (below(12)) {
    case 0:
      return changed_by_libfuzzer(text);
    case 1:
      return with_piece_replaced(text, stretch, "");
    case 2:
      return with_piece_replaced(text, stretch, given);
    case 3:
    case 4:
      return with_piece_replaced(text, stretch, std::string(stretch) + given);
    case 5:
    case 6:
    case 7: {
      const std::string_view number = any_word(text, starts_a_number);
      return with_piece_replaced(text, number, changed_number(number));
    }
    case 8:
      return with_piece_replaced(text, word, changed_number(word));
    default:
      return with_piece_replaced(text, word, any_word(donor, [&](std::string_view other) {
                                   return other != word &&
                                          sort_of_word(donor, other) == sort_of_word(text, word);
                                 }));
  }
}

std::string Mutator::changed_binary(std::string_view bytes) {
  const std::size_t width = std::size_t{1} << below(4);
  if (bytes.size() < width || below(4) == 0) {
    return changed_by_libfuzzer(bytes);
  }
  // Sizes and offsets are aligned, and are mostly in headers and tables at the two ends.
  const std::size_t fields = bytes.size() / width;
  const std::size_t distance = below(below(2) == 0 ? fields : 1 + below(1 + below(fields)));
  const std::size_t place = width * (below(2) == 0 ? distance : fields - 1 - distance);
  std::uint64_t value = 0;
  std::memcpy(&value, &bytes[place], width);
  value = parse_unsigned(changed_number(fmt::format("{:#x}", value))).value();
  std::string changed(bytes);
  std::memcpy(&changed[place], &value, width);
  return changed;
}

std::string Mutator::mutated(std::string_view input, std::string_view donor) {
  std::vector<std::string_view> parts = parts_of(input);
  const std::size_t chosen = below(2) == 0 ? 0 : below(parts.size());
  const std::string_view part = parts[chosen];
  const std::string changed = contains(part, std::string_view("\0", 1))
                                  ? changed_binary(part)
                                  : changed_text(part, parts_of(donor, parts.size())[chosen]);
  parts[chosen] = changed;
  return fmt::to_string(fmt::join(parts, part_separator));
}

}  // namespace ptxstep::fuzz
