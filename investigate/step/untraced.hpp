#pragma once

#include "investigate/step/divergence.hpp"

namespace ptxstep {

/// Returns the events in its own thread that computed the value of `at`, in order, ending with
/// `at`. Stops at loads, and keeps only the nearest `maximum` events. With `of_address`, follows
/// the address of `at` instead.
std::vector<EventRef> steps_behind(const Timeline& side, EventRef at, std::size_t maximum,
                                   bool of_address = false);

/// Classifies a store at which `culprit` wrote `wrong`, though the steps of `side` give another
/// value. The culprit's own steps are unknown, and with `across_threads` so are its loads. Sets
/// only the result's `kind` and `why`.
Divergence blame_steps_before(Timeline& side, ValueRef store, const Side& culprit,
                              std::uint64_t wrong, bool across_threads);

}  // namespace ptxstep
