#pragma once

#include <optional>

#include "snapshot/model/outcome.hpp"

namespace ptxstep {

enum class NonFinite : std::uint8_t { Nan, Infinity };

/// A finding of the kind Nan has this cause if it is about an infinity.
constexpr const char* infinity_cause = "infinity";

inline NonFinite value_found_by(const Finding& finding) {
  return finding.cause == infinity_cause ? NonFinite::Infinity : NonFinite::Nan;
}

struct WrittenNan {
  Finding finding;            ///< Its message says how the element type was decided.
  bool is_inherited = false;  ///< Memory that the launch may have read held a NaN already.
  bool is_all_ones = false;   ///< The first NaN has the bits of the integer -1.
  ByteRange element;          ///< The addresses of the first NaN.
};

std::optional<WrittenNan> find_written_nan(const Launch& launch, const Outcome& outcome,
                                           NonFinite sought = NonFinite::Nan);

}  // namespace ptxstep
