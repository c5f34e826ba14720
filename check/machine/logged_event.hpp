#pragma once

#include <array>
#include <span>

#include "base/geometry.hpp"
#include "check/machine/assets/patch_format.hpp"
#include "ptx/events/step.hpp"

namespace ptxstep::ptx {

constexpr std::size_t max_logged_value_words = 8;

/// An event in the patches' log, with what follows it.
struct LoggedEvent : patch::Event {
  std::array<std::uint64_t, warp_size> addresses{};
  /// A row for each word of the values, as in a register file.
  std::array<std::array<std::uint32_t, warp_size>, max_logged_value_words> values{};
};

/// Reads the log's first event, and returns how many words it has. Throws InputError if it is
/// damaged, as a wild store may leave it.
std::size_t read_event(std::span<const std::uint32_t> log, const Dim3& grid, const Dim3& block,
                       LoggedEvent& event);

}  // namespace ptxstep::ptx
