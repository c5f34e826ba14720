#pragma once

#include <map>
#include <numeric>

#include "replay/views/bound_view.hpp"
#include "tests/harness/data_checks.hpp"

namespace ptxstep::test {

/// Binds a view that may use these index buffers, all of one 3x4 pattern with an empty row:
///
///     x . x .
///     . . . .
///     . x . x
inline BoundView bind_sample(const std::string& view, const Blob& contents,
                             const std::string& name = "a") {
  static const std::map<std::string_view, std::vector<std::int32_t>> indices{
      {"p", {0, 2, 2, 4}},
      {"c", {0, 2, 1, 3}},
      {"p1", {1, 3, 3, 5}},
      {"c1", {1, 3, 2, 4}},
      {"e", {0, -1, 1, 99, 2, -1, 3, 99}},
      {"e1", {1, 0, 2, 99, 3, -1, 4, 99}},
      {"falling", {0, 3, 2, 4}},
      {"negative", {0, -2, 1, 3}},
      {"repeated", {2, 2, 2, 3}},
  };
  const auto lookup = [](std::string_view wanted) -> std::optional<Buffer> {
    if (!indices.contains(wanted)) {
      return std::nullopt;
    }
    return Buffer{.contents = blob_holding(indices.at(wanted))};
  };
  return {parse_view(view), name, contents, lookup};
}

/// 1, 2, 3 and so on.
inline std::vector<float> counting_floats(std::size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

}  // namespace ptxstep::test
