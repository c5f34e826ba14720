#include "replay/views/tally.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "replay/views/pair_measure.hpp"

namespace ptxstep {
namespace {

/// Counts pair `i`, in which either value is a NaN or an infinity.
void tally_special_pair(Tally& tally, ElementType type, const ElementPairs& pairs, std::uint64_t i,
                        bool exact) {
  const std::size_t size = size_of(type);
  const ByteSpan bytes_a(pairs.a + i * pairs.run.stride * size, size);
  const ByteSpan bytes_b(pairs.b + i * pairs.run.stride * size, size);
  const auto [magnitudes, match] = measure_special_pair(type, bytes_a, bytes_b);

  Comparison& figures = tally.figures;
  figures.nans_a += std::isnan(magnitudes.a) ? 1 : 0;
  figures.nans_b += std::isnan(magnitudes.b) ? 1 : 0;
  figures.infinities_a += std::isinf(magnitudes.a) ? 1 : 0;
  figures.infinities_b += std::isinf(magnitudes.b) ? 1 : 0;
  if (!std::ranges::equal(bytes_a, bytes_b)) {
    if (match && !exact) {
      ++figures.tolerated;
    } else {
      ++figures.count;
      tally.first_index = std::min(tally.first_index, pairs.run.index + i * pairs.run.stride);
    }
  }
  if (pairs.row_sums) {
    pairs.row_sums->add(pairs.run.row + i * pairs.run.row_step, magnitudes);
  } else {
    tally.add_to_norms(magnitudes);
  }
}

/// Counts the finite pairs, and says whether there were others. It makes no calls and keeps its
/// figures in locals, so that they stay in registers.
template <bool IsMatrix, typename Measure>
bool tally_finite_pairs(Tally& tally, const ElementPairs pairs, const ToleranceLimits limits,
                        const Measure measure) {
  Magnitudes greatest;
  double max_relative = 0;
  std::uint64_t max_ulp = 0;
  std::uint64_t differing = 0;
  std::uint64_t tolerated = 0;
  bool has_special = false;
  const std::size_t step = pairs.run.stride * Measure::size;
  for (std::uint64_t i = 0; i < pairs.run.count; ++i) {
    const PairMeasure pair = measure(pairs.a + i * step, pairs.b + i * step);
    if (!pair.finite) [[unlikely]] {
      has_special = true;
      continue;
    }
    if constexpr (IsMatrix) {
      pairs.row_sums->add(pairs.run.row + i * pairs.run.row_step, pair.magnitudes);
    } else {
      greatest.a = std::max(greatest.a, pair.magnitudes.a);
      greatest.b = std::max(greatest.b, pair.magnitudes.b);
    }
    greatest.difference = std::max(greatest.difference, pair.magnitudes.difference);
    // std::max keeps its first argument when the second is the NaN of 0 / 0.
    max_relative = std::max(max_relative, pair.magnitudes.difference / pair.magnitudes.a);
    max_ulp = std::max(max_ulp, pair.ulp);
    differing += static_cast<std::uint64_t>(pair.differs);
    tolerated +=
        static_cast<std::uint64_t>(limits.allow(pair)) & static_cast<std::uint64_t>(pair.differs);
  }

  Comparison& figures = tally.figures;
  figures.count += differing - tolerated;
  figures.tolerated += tolerated;
  figures.max_absolute = std::max(figures.max_absolute, greatest.difference);
  figures.max_relative = std::max(figures.max_relative, max_relative);
  figures.max_ulp = std::max(figures.max_ulp, max_ulp);
  if constexpr (!IsMatrix) {
    tally.add_to_norms(greatest);
  }
  return has_special;
}

template <typename Measure>
void tally_with(Tally& tally, ElementType type, const ElementPairs& pairs,
                const ToleranceLimits& limits, const Measure& measure) {
  const std::uint64_t count_before = tally.figures.count;
  const bool has_special = pairs.row_sums
                               ? tally_finite_pairs<true>(tally, pairs, limits, measure)
                               : tally_finite_pairs<false>(tally, pairs, limits, measure);
  const bool may_hold_first =
      tally.figures.count != count_before && pairs.run.index < tally.first_index;
  if (!has_special && !may_hold_first) {
    return;
  }
  for (std::uint64_t i = 0; i < pairs.run.count; ++i) {
    const std::uint64_t step = i * pairs.run.stride;
    const PairMeasure pair =
        measure(pairs.a + step * Measure::size, pairs.b + step * Measure::size);
    if (!pair.finite) {
      tally_special_pair(tally, type, pairs, i, limits.exact);
    } else if (pair.differs && !limits.allow(pair)) {
      tally.first_index = std::min(tally.first_index, pairs.run.index + step);
    }
  }
}

double greater_or_nan(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

}  // namespace

void RowSums::reset(std::size_t rows) {
  a.assign(rows, 0);
  b.assign(rows, 0);
  difference.assign(rows, 0);
}

void RowSums::add(const RowSums& other) {
  if (empty()) {
    *this = other;
    return;
  }
  for (std::size_t row = 0; row < other.a.size(); ++row) {
    add(row, {other.a[row], other.b[row], other.difference[row]});
  }
}

void Tally::add_pairs(ElementType type, ElementPairs pairs, const Tolerance& tolerance) {
  if (const std::uint64_t done = tally_in_lanes(*this, type, pairs, tolerance); done != 0) {
    if (done == pairs.run.count) {
      return;
    }
    pairs.a += done * size_of(type);
    pairs.b += done * size_of(type);
    pairs.run.skip(done);
  }
  with_pair_measure(type, [&](const auto& measure) {
    tally_with(*this, type, pairs, ToleranceLimits(tolerance), measure);
  });
}

void Tally::add_to_norms(const Magnitudes& magnitudes) {
  figures.norm_a = greater_or_nan(figures.norm_a, magnitudes.a);
  figures.norm_b = greater_or_nan(figures.norm_b, magnitudes.b);
  figures.norm_difference = greater_or_nan(figures.norm_difference, magnitudes.difference);
}

void Tally::add_to_norms(const RowSums& sums) {
  for (std::size_t row = 0; row < sums.a.size(); ++row) {
    add_to_norms(Magnitudes{sums.a[row], sums.b[row], sums.difference[row]});
  }
}

void Tally::merge(const Tally& other) {
  const Comparison& more = other.figures;
  figures.count += more.count;
  figures.tolerated += more.tolerated;
  figures.max_absolute = std::max(figures.max_absolute, more.max_absolute);
  figures.max_relative = std::max(figures.max_relative, more.max_relative);
  figures.max_ulp = std::max(figures.max_ulp, more.max_ulp);
  add_to_norms(Magnitudes{more.norm_a, more.norm_b, more.norm_difference});
  figures.nans_a += more.nans_a;
  figures.nans_b += more.nans_b;
  figures.infinities_a += more.infinities_a;
  figures.infinities_b += more.infinities_b;
  figures.left_out_shared_pages = figures.left_out_shared_pages || more.left_out_shared_pages;
  differing_bytes += other.differing_bytes;
  first_index = std::min(first_index, other.first_index);
}

}  // namespace ptxstep
