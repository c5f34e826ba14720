#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace ptxstep {

/// The names of an enumeration's values, in the order of their declaration.
template <typename Enum, std::size_t Count>
struct EnumNames {
  std::array<std::string_view, Count> names;

  constexpr std::string_view name(Enum value) const {
    return names.at(static_cast<std::size_t>(value));
  }

  constexpr std::optional<Enum> parse(std::string_view text) const {
    for (std::size_t i = 0; i < Count; ++i) {
      if (names[i] == text) {
        return static_cast<Enum>(i);
      }
    }
    return std::nullopt;
  }
};

}  // namespace ptxstep
