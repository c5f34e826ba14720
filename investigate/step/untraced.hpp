#pragma once

#include "investigate/step/divergence.hpp"

namespace ptxstep {

/// The events that a value was computed by in its own thread, in order, with its own last.
/// It stops at loads, and at `maximum` events, of which it keeps the nearest. With `of_address`,
/// they are those of its address.
std::vector<EventRef> steps_behind(const Timeline& side, EventRef at, std::size_t maximum,
                                   bool of_address = false);

/// Says what can be said of a store by which `culprit` wrote `wrong`, where the steps of `side`
/// lead to another value, and nothing is known of the culprit's own steps. With `across_threads`,
/// not even its loads are known. Only the result's kind and reason are set.
Divergence blame_steps_before(Timeline& side, ValueRef store, const Side& culprit,
                              std::uint64_t wrong, bool across_threads);

}  // namespace ptxstep
