#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ptxstep {

/// What `--check` can look for in machine code.
enum class Check : std::uint8_t {
  Bounds,
  Alignment,
  Nan,
  SharedRaces,
  Barriers,
  UnwrittenShared,
  GlobalRaces,
  TensorMapBounds,
  AsynchronousRaces,
  // No launch's machine code allows the rest.
  ArrayBounds,      ///< Of single arrays in shared, local and constant memory and on the heap.
  UnwrittenValues,  ///< In registers, and in local and global memory.
  MissingFences,
};

inline std::string_view to_string(Check check) {
  constexpr std::array<std::string_view, 12> names{
      "bounds",       "alignment",         "nan",
      "shared-races", "barriers",          "unwritten-shared",
      "global-races", "tensor-map-bounds", "asynchronous-races",
      "array-bounds", "unwritten-values",  "missing-fences"};
  return names.at(static_cast<std::size_t>(check));
}

/// Which checks a launch had on a GPU.
struct CheckCoverage {
  std::vector<Check> ran;
  std::vector<Check> not_possible;  ///< Machine code does not show what these need.
  std::string problem;              ///< Why the rest did not run, though they should have.
  double bounds_milliseconds = 0;   ///< How long the run that checked bounds took on the GPU.
  /// That, and the whole time of logging blocks and checking their logs.
  double shared_races_milliseconds = 0;
};

}  // namespace ptxstep
