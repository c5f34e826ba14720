#pragma once

#include <string>
#include <vector>

#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// JSON that cannot end the script element that holds it.
std::string embeddable(const Json& json);

/// Printable, and cut to about `maximum` bytes with a mark that says so.
std::string clipped(std::string_view text, std::size_t maximum);
/// The same for every string in it.
Json with_clipped_strings(Json json);

/// The bytes that are left for a page's data, or for a part of it.
class Budget {
 public:
  explicit Budget(std::uint64_t bytes) : left_(bytes) {}

  std::uint64_t left() const { return left_; }
  /// Pays for `json` from this and from the budgets that it is a part of, if they all can.
  bool take(const Json& json);
  /// At most `bytes` of this one. What it does not spend stays here.
  Budget part(std::uint64_t bytes);
  /// The part for item `place` of `count`, the most important first. The first gets at least half,
  /// and each one enough to be of use.
  Budget share(std::size_t place, std::size_t count);

  /// As many of the first lines as fit, and then one that counts the rest.
  Json take_lines(const std::vector<std::string>& lines);

 private:
  std::uint64_t left_;
  Budget* whole_ = nullptr;
};

}  // namespace ptxstep::html
