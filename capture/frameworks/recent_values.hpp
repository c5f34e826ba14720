#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace ptxstep {

/// A direct-mapped cache in front of a map. Between two launches the program pushes the guest's
/// data out of the processor's caches, and a look here misses one line where a map's misses three.
/// A key is 8 bytes, and not zero.
template <typename Key, typename Value, std::size_t size>
class RecentValues {
 public:
  /// A default value if the key is not there.
  Value find(Key key) const {
    const Entry& entry = entries_[place_of(key)];
    return entry.key == key ? entry.value : Value{};
  }
  void add(Key key, Value value) { entries_[place_of(key)] = {key, value}; }
  void clear() { entries_ = {}; }

 private:
  struct Entry {
    Key key{};
    Value value{};
  };

  static std::size_t place_of(Key key) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return (std::bit_cast<std::uint64_t>(key) * golden_ratio >> 32U) % size;
  }

  std::array<Entry, size> entries_{};
};

}  // namespace ptxstep
