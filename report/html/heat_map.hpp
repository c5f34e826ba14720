#pragma once

#include "report/html/survey.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// A map and its histogram in about `bytes`, and never twice that, as assets/map_data.js reads it.
/// Every element is counted. Each cell that holds a difference keeps its worst element, and other
/// elements come as far as they fit. The view must have elements.
Json heat_map_json(const KeptContents& contents, MapKind kind, std::uint64_t bytes);

}  // namespace ptxstep::html
