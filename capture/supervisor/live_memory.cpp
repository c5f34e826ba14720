#include "capture/supervisor/live_memory.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

bool is_small_variable(const Allocation& allocation) {
  return !allocation.symbol.empty() && allocation.size <= 4 * kib;
}

}  // namespace

LiveMemory::LiveMemory(GuestChannel& guest, const std::vector<Allocation>& variables)
    : guest_(guest) {
  std::vector<Allocation> small;
  std::ranges::copy_if(variables, std::back_inserter(small), is_small_variable);
  spans_ = spans_of(std::move(small));
}

void LiveMemory::ask_for(const Allocation& range, Json ask, const PageSink& sink) {
  ask.update({{"ask", "read"},
              {"address", range.address.value},
              {"size", range.size},
              {"source", range.source}});
  guest_.send(ask);
  const Message end = guest_.window().take_pages(guest_, range.size, sink);
  if (end.header.contains("refused")) {
    throw SystemError("the memory at {} could not be read: {}", to_string(range.address),
                      end.header.at("refused").get<std::string>());
  }
}

std::string LiveMemory::read_once(const Allocation& range, const PageSink& sink) {
  ask_for(range, {{"once", true}}, sink);
  return {};
}

std::string LiveMemory::read_changed(const Allocation& allocation, bool is_first,
                                     const PageSink& sink) {
  const auto span = std::ranges::find_if(
      spans_, [&](const Allocation& each) { return each.holds(allocation.address); });
  if (!is_small_variable(allocation) || span == spans_.end()) {
    ask_for(allocation, {{"is_first", is_first}}, sink);
    return {};
  }
  const auto [fetched, is_new] = fetched_.try_emplace(span->address, span->size);
  Bytes& bytes = fetched->second;
  if (is_new) {
    ask_for(*span, {{"is_first", true}}, [&](std::span<const PageView> pages) {
      for (const PageView& page : pages) {
        std::ranges::copy(page.bytes, &bytes[page.index * page_size]);
      }
    });
  }
  const PageView page{0,
                      ByteSpan(bytes).subspan(allocation.address - span->address, allocation.size)};
  sink({&page, 1});
  return {};
}

}  // namespace ptxstep
