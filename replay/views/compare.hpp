#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "replay/views/bound_view.hpp"

namespace ptxstep {

/// With no field set, elements must have the same bits. Otherwise an element passes if it is within
/// `ulp`, or if |a - b| <= atol + rtol * |a|; NaN matches NaN, and an infinity only itself.
struct Tolerance {
  std::optional<std::uint64_t> ulp{};  ///< In the element's format.
  std::optional<double> rtol{};
  std::optional<double> atol{};

  bool is_exact() const { return !ulp && !rtol && !atol; }
  /// Integers are never rounded, so they must be equal.
  Tolerance for_type(ElementType type) const { return is_integer(type) ? Tolerance{} : *this; }
};

struct ElementDifference {
  std::uint64_t index = 0;                ///< In elements from the buffer's start.
  std::optional<std::uint64_t> position;  ///< In a vector that has an increment or an offset.
  std::optional<std::uint64_t> row;
  std::optional<std::uint64_t> column;
  std::string a;
  std::string b;
  std::string a_bits;
  std::string b_bits;
};

struct Comparison {
  std::uint64_t elements = 0;
  std::uint64_t count = 0;                 ///< Elements that differ beyond the tolerance.
  std::uint64_t tolerated = 0;             ///< Elements that differ within the tolerance.
  std::optional<ElementDifference> first;  ///< The lowest index beyond the tolerance.

  /// The maxima cover pairs in which both values are finite. The relative error divides by |a|, so
  /// it is infinite where only a is 0.
  double max_absolute = 0;
  double max_relative = 0;
  std::uint64_t max_ulp = 0;

  /// Infinity norms, which may be infinite or NaN. Two NaNs, or equal infinities, differ by 0.
  double norm_a = 0;
  double norm_b = 0;
  double norm_difference = 0;

  std::uint64_t nans_a = 0;
  std::uint64_t nans_b = 0;
  std::uint64_t infinities_a = 0;
  std::uint64_t infinities_b = 0;
  /// If set, norm_a, norm_b and the four counts above cover only the differing pages.
  bool left_out_shared_pages = false;

  /// Differing bytes in padding, beyond the view, or in one buffer only. `count` excludes them.
  std::uint64_t differing_bytes_outside = 0;
};

enum class Coverage {
  Everything,
  /// Pages that both sides share are not read, so norm_a, norm_b and the counts of NaNs and
  /// infinities leave them out. Every other figure is the same.
  DifferingPages,
};

constexpr std::uint64_t max_comparing_threads = 16;
/// Reading this much of what both sides share takes a few milliseconds.
constexpr std::uint64_t max_shared_bytes_read = 16 * mib;

/// Returns Everything, unless the view spans more shared pages than are worth reading.
Coverage affordable_coverage(const BoundView& a, const Blob& b);

/// Changes a page of b that differs from a's, before they are compared. Called from many threads.
using PageRewriter = std::function<void(ByteSpan of_a, MutableByteSpan of_b)>;

/// Compares two bindings of one view. Where their sparse patterns differ, a's is used for both.
Comparison compare(const BoundView& a, const BoundView& b, const Tolerance& tolerance,
                   Coverage coverage = Coverage::Everything, const PageRewriter& rewrite = {});

}  // namespace ptxstep
