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
  ByteRange element;          ///< The addresses of the first NaN.
};

/// Whether the value is -1, from a kernel that does no arithmetic on floats. Libraries keep
/// integers in workspaces that the program declared as floats.
bool is_integer_like_a_nan(const Launch& launch, ByteSpan value);

std::optional<WrittenNan> find_written_nan(const Launch& launch, const Outcome& outcome,
                                           NonFinite sought = NonFinite::Nan);

}  // namespace ptxstep
