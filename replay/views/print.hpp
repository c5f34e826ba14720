#pragma once

#include <iosfwd>

#include "replay/views/bound_view.hpp"

namespace ptxstep {

enum class PrintFormat { Text, Matlab, Csv, JsonObject };

struct PrintOptions {
  bool all = false;  ///< Text leaves out the middle of large data unless this is set.
};

/// Matlab, Csv and JsonObject always print every element. JsonObject prints one object, with
/// "view", "infinity_norm", "shape", and "values" or "entries".
void print_view(std::ostream& out, const BoundView& view, PrintFormat format,
                const PrintOptions& options = {});

}  // namespace ptxstep
