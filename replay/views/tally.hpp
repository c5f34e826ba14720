#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "replay/views/compare.hpp"

// The inner loop of a comparison: the figures of elements that are already in memory.

namespace ptxstep {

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

}  // namespace ptxstep
