#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "replay/views/compare.hpp"

// The inner loop of a comparison, which gathers statistics on elements that are already in memory.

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

/// The sums of magnitudes in some rows of a matrix. Empty stands for all zeros.
struct RowSums {
  std::vector<double> a;
  std::vector<double> b;
  std::vector<double> difference;

  bool empty() const { return a.empty(); }
  void clear() { reset(0); }
  void reset(std::size_t rows);
  void add(std::size_t row, const Magnitudes& term) {
    a[row] += term.a;
    b[row] += term.b;
    difference[row] += term.difference;
  }
  void add(const RowSums& other);
};

/// Evenly spaced elements of both sides.
struct ElementPairs {
  const std::byte* a = nullptr;
  const std::byte* b = nullptr;
  ElementRun run;
  RowSums* row_sums = nullptr;  ///< Null for a vector.
};

struct Tally {
  static constexpr std::uint64_t no_index = std::numeric_limits<std::uint64_t>::max();

  Comparison figures;
  std::uint64_t first_index = no_index;
  std::uint64_t differing_bytes = 0;  ///< Counted only where the view has gaps.

  /// Counts the pairs. A vector's elements go into the norms, a matrix's into its row sums.
  void add_pairs(ElementType type, ElementPairs pairs, const Tolerance& tolerance);
  void add_to_norms(const Magnitudes& magnitudes);
  void add_to_norms(const RowSums& sums);
  void merge(const Tally& other);
};

/// Tallies the leading pairs with SIMD instructions. Returns how many it tallied, which may be 0.
std::uint64_t tally_in_lanes(Tally& tally, ElementType type, const ElementPairs& pairs,
                             const Tolerance& tolerance);

}  // namespace ptxstep
