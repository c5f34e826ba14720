#include "capture/inject/unsaved_state.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep {

void UnsavedState::remove_handle(std::uint64_t handle) {
  if (const auto found = handles_.find(handle); found != handles_.end()) {
    handles_.erase(found);
  }
}

bool UnsavedState::may_use_a_handle(const PlannedLaunch& launch) {
  if (handles_.empty()) {
    return false;
  }
  if (launch.code->code->has_ptx()) {
    const auto [known, is_new] = has_texture_instructions_.try_emplace(launch.code->code);
    if (is_new) {
      const std::string text = launch.code->code->ptx_text();
      constexpr std::array mnemonics{"\ntex.", "\ttex.", " tex.",  "tld4.", "txq.",
                                     "suld.",  "sust.",  "sured.", "suq."};
      known->second =
          std::ranges::any_of(mnemonics, [&](const char* name) { return contains(text, name); });
    }
    return known->second;
  }
  // Handles are small numbers, so this errs towards yes.
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= launch.parameter_bytes.size();
       at += sizeof(std::uint64_t)) {
    if (handles_.contains(load<std::uint64_t>(launch.parameter_bytes, at))) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> UnsavedState::gaps_of(const PlannedLaunch& launch) {
  std::vector<std::string> gaps;
  if (may_use_a_handle(launch)) {
    gaps.emplace_back("the textures or surfaces that its module uses");
  }
  if (launch.code->uses_heap) {
    gaps.emplace_back("the heap of the device's malloc, which its module calls");
  }
  return gaps;
}

}  // namespace ptxstep
