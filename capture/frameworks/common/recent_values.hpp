#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace ptxstep {

/// Hashes an 8-byte key to a slot.
std::size_t cache_slot_of(auto key, std::size_t slots) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return (std::bit_cast<std::uint64_t>(key) * golden_ratio >> 32U) % slots;
}

/// A quick hash of a sequence of 8-byte words.
struct WordHash {
  std::uint64_t value = 0;

  void add(auto word) {
    value = (value ^ std::bit_cast<std::uint64_t>(word)) * 0xBF58476D1CE4E5B9;
    value ^= value >> 32U;
  }
};

/// A direct-mapped cache in front of a map. Between launches the program evicts the guest's data
/// from the CPU's caches, and a lookup here costs one cache miss where a map costs three.
template <typename Key, typename Value, std::size_t size>
class RecentValues {
 public:
  /// Returns a default value if the key is absent.
  Value find(Key key) const {
    const Entry& entry = entries_[cache_slot_of(key, size)];
    return entry.key == key ? entry.value : Value{};
  }
  void add(Key key, Value value) { entries_[cache_slot_of(key, size)] = {key, value}; }

 private:
  struct Entry {
    Key key{};
    Value value{};
  };

  std::array<Entry, size> entries_{};
};

}  // namespace ptxstep
