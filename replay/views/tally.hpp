#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "replay/views/compare.hpp"

// The inner loop of a comparison: the figures of elements that are already in memory.

namespace ptxstep {

template <typename T>
T load_unchecked(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

/// Magnitudes of one element or row: on each side, and of the difference.
struct Magnitudes {
  double a = 0;
  double b = 0;
  double difference = 0;
};

/// Evenly spaced elements of both sides.
struct ElementPairs {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  ElementRun run;
  /// A matrix's sum for the row of the first element. Null for a vector.
  Magnitudes* row_sum = nullptr;
};

struct Tally {
  static constexpr std::uint64_t no_index = std::numeric_limits<std::uint64_t>::max();

  Comparison figures;
  std::uint64_t first_index = no_index;

  /// Counts the pairs. A vector's elements go into the norms, a matrix's into its row sums.
  void add_pairs(ElementType type, const ElementPairs& pairs, const Tolerance& tolerance);
  void add_to_norms(const Magnitudes& magnitudes);
  void merge(const Tally& other);
};

/// The figures of a vector of consecutive elements, a multiple of 4 and at most a page of them,
/// without the first difference. Empty if any is not finite.
std::optional<Comparison> compare_finite_f32(const std::byte* a, const std::byte* b,
                                             std::uint64_t count, const Tolerance& tolerance);

}  // namespace ptxstep
