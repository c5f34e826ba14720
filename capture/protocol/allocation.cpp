#include "capture/protocol/allocation.hpp"

#include <algorithm>

namespace ptxstep {

std::vector<Allocation> spans_of(std::vector<Allocation> variables) {
  // Memory is mapped in units at least this large, so a shorter gap can be read.
  constexpr std::uint64_t widest_gap = 4 * kib;
  std::ranges::sort(variables, {}, &Allocation::address);
  std::vector<Allocation> spans;
  for (const Allocation& variable : variables) {
    if (spans.empty() || variable.address >= spans.back().end() + widest_gap) {
      spans.push_back({.address = variable.address, .source = MemorySource::Variable});
    }
    spans.back().size = std::max(spans.back().size, variable.end() - spans.back().address);
  }
  return spans;
}

}  // namespace ptxstep
