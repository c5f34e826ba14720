#pragma once

#include <string>
#include <vector>

#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// Serialises JSON with '<' escaped, so that it cannot close the script element that holds it.
std::string embeddable(const Json& json);

/// Makes the text printable, and truncates it to about `maximum` bytes with a visible mark.
std::string clipped(std::string_view text, std::size_t maximum);
/// Applies `clipped` to every string in `json`.
Json with_clipped_strings(Json json);

/// The bytes that are left for a page's data, or for a part of it.
class Budget {
 public:
  explicit Budget(std::uint64_t bytes) : left_(bytes) {}

  std::uint64_t left() const { return left_; }
  /// Charges the size of `json` to this budget and its parents. Returns false, and charges nothing,
  /// if any of them has too little left.
  bool take(const Json& json);
  /// Returns a child budget of at most `bytes`. What the child does not spend stays in this budget.
  Budget part(std::uint64_t bytes);
  /// Returns the child budget for item `place` of `count`, ordered by importance. The first item
  /// gets at least half, and every item gets enough to be useful.
  Budget share(std::size_t place, std::size_t count);

  /// Returns the leading lines that fit, followed by a line that counts the rest.
  Json take_lines(const std::vector<std::string>& lines);

 private:
  std::uint64_t left_;
  Budget* whole_ = nullptr;
};

}  // namespace ptxstep::html
