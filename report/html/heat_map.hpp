#pragma once

#include "report/html/survey.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::html {

/// Encodes a heat map and its histogram for assets/map_data.js, in about `bytes` and never twice
/// that. Every element is counted. Each cell with a difference keeps its worst element, and other
/// elements are included if they fit. The view must have elements.
Json heat_map_json(const KeptContents& contents, MapKind kind, std::uint64_t bytes);

}  // namespace ptxstep::html
