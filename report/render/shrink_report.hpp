#pragma once

#include "investigate/shrink/remains.hpp"
#include "investigate/shrink/shrink.hpp"

namespace ptxstep::shrink {

/// Long lists are cut short unless `all` is set.
std::string shrink_as_text(const ShrinkReport& report, const Remains& remains, bool all);

/// One JSON object, which leaves nothing out.
std::string shrink_as_json(const ShrinkReport& report, const Remains& remains);

}  // namespace ptxstep::shrink
