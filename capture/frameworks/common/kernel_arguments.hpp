#pragma once

#include <span>

#include "base/bytes.hpp"

namespace ptxstep {

struct ParameterPlace {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

/// The values that a launch passes to its kernel.
struct KernelArguments {
  std::span<const ParameterPlace> layout;
  ByteSpan bytes;

  ByteSpan value_of(std::size_t parameter) const {
    return bytes.subspan(layout[parameter].offset, layout[parameter].size);
  }

  /// Calls `visit(parameter, word)` for each aligned word of eight bytes, which may be a pointer.
  template <typename Visit>
  void for_each_word(const Visit& visit) const {
    constexpr std::size_t word = sizeof(std::uint64_t);
    for (std::size_t parameter = 0; parameter < layout.size(); ++parameter) {
      const auto [offset, size] = layout[parameter];
      for (std::size_t at = align_up(offset, word); at + word <= offset + size; at += word) {
        visit(parameter, load<std::uint64_t>(bytes, at));
      }
    }
  }
};

}  // namespace ptxstep
