#pragma once

#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace ptxstep::ptx {

/// Makes the random choices of a seeded schedule. It avoids the standard distributions and shuffle,
/// which differ between libraries, because a seed must mean the same everywhere.
class RandomSchedule {
 public:
  explicit RandomSchedule(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }

  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace ptxstep::ptx
