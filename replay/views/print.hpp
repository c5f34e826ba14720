#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "replay/views/bound_view.hpp"

namespace ptxstep {

enum class PrintFormat { Text, Matlab, Csv, JsonObject };

struct PrintOptions {
  bool all = false;      ///< Text leaves out the middle of large data unless this is set.
  std::string variable;  ///< For MATLAB, in place of one made from the buffer's name.
};

/// A MATLAB variable for each name, no two the same. Names that are already valid are kept.
std::vector<std::string> matlab_variables(const std::vector<std::string>& names);

/// Matlab, Csv and JsonObject always print every element. JsonObject prints one object, with
/// "view", "infinity_norm", "shape", and "values" or "entries".
void print_view(std::ostream& out, const BoundView& view, PrintFormat format,
                const PrintOptions& options = {});

}  // namespace ptxstep
