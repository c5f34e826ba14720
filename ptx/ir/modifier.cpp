#include "ptx/ir/modifier.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace ptxstep::ptx {
namespace {

constexpr auto modifier_spellings = std::to_array<std::string_view>({
#define PTX_MODIFIER(enumerator, spelling) spelling,
#include "ptx/ir/modifiers.def"
#undef PTX_MODIFIER
});

static_assert(std::ranges::is_sorted(modifier_spellings));

/// Returns what `Parse` makes of the modifier's spelling, from a table that is filled once.
template <auto Parse>
auto meaning_of(Modifier modifier) {
  static const auto meanings = [] {
    std::array<decltype(Parse("")), modifier_count> all;
    std::ranges::transform(modifier_spellings, all.begin(), Parse);
    return all;
  }();
  return meanings.at(static_cast<std::size_t>(modifier));
}

}  // namespace

Modifier parse_modifier(std::string_view word) {
  const auto* found = std::ranges::lower_bound(modifier_spellings, word);
  if (found != modifier_spellings.end() && *found == word) {
    return static_cast<Modifier>(found - modifier_spellings.begin());
  }
  return parse_shape(word) ? Modifier::Shape : Modifier::Unknown;
}

std::optional<Shape> parse_shape(std::string_view word) {
  Shape shape;
  for (const auto& [letter, size] : {std::pair{'m', &shape.m}, {'n', &shape.n}, {'k', &shape.k}}) {
    if (!word.starts_with(letter)) {
      return std::nullopt;
    }
    const auto [end, error] = std::from_chars(word.data() + 1, word.data() + word.size(), *size);
    if (error != std::errc{} || *size == 0 || *size > 256) {
      return std::nullopt;
    }
    word.remove_prefix(static_cast<std::size_t>(end - word.data()));
  }
  return word.empty() ? std::optional(shape) : std::nullopt;
}

std::string_view name_of(Modifier modifier) {
  return modifier < Modifier::Shape ? modifier_spellings.at(static_cast<std::size_t>(modifier))
                                    : "";
}

std::optional<Type> type_named_by(Modifier modifier) { return meaning_of<parse_type>(modifier); }
std::optional<Space> space_named_by(Modifier modifier) { return meaning_of<parse_space>(modifier); }

}  // namespace ptxstep::ptx
