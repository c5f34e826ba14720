#include "check/machine/logged_event.hpp"

#include <bit>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace ptxstep::ptx {

std::size_t read_event(std::span<const std::uint32_t> log, const Dim3& grid, const Dim3& block,
                       LoggedEvent& event) {
  constexpr std::size_t head_words = sizeof(patch::Event) / sizeof(std::uint32_t);
  static_cast<patch::Event&>(event) =
      log.size() >= head_words ? load<patch::Event>(std::as_bytes(log)) : patch::Event();
  const std::size_t address_words = patch::address_words_of(event.kind);
  const std::size_t value_words = patch::value_words_of(event);
  const std::size_t words = head_words + std::popcount(event.lanes) * (address_words + value_words);
  if (event.lanes == 0 || event.kind > patch::EventKind::Exit || words > log.size() ||
      value_words > max_logged_value_words || event.block >= grid.volume() ||
      std::uint64_t{event.warp} * warp_size + std::bit_width(event.lanes) > block.volume() ||
      (event.kind == patch::EventKind::Barrier && event.a >= patch::barriers_of_a_block)) {
    throw InputError("the log of its events is damaged");
  }
  const std::uint32_t* next = log.data() + head_words;
  for (const unsigned lane : Lanes(address_words != 0 ? event.lanes : 0)) {
    event.addresses[lane] = next[0] | (address_words == 2 ? std::uint64_t{next[1]} << 32U : 0);
    next += address_words;
    for (std::size_t word = 0; word < value_words; ++word) {
      event.values[word][lane] = *next++;
    }
  }
  return words;
}

}  // namespace ptxstep::ptx
