#pragma once

#include <ostream>
#include <string>
#include <string_view>

#include "replay/views/element_reader.hpp"
#include "replay/views/print.hpp"

// The printers for print_view's formats, and their shared helper.

namespace ptxstep {

void print_view_as_text(std::ostream& out, const BoundView& view, const PrintOptions& options);
/// The same without the heading.
void print_values_as_text(std::ostream& out, const BoundView& view, const PrintOptions& options);
void print_view_as_matlab(std::ostream& out, const BoundView& view, const PrintOptions& options);

/// JSON has no NaN or infinity, so they are strings, as in a spec.
std::string element_as_json_text(ElementType type, ByteSpan bytes);

struct RowPunctuation {
  std::string_view before_row;
  std::string_view between_elements;
  std::string_view after_row;
  std::string_view between_rows;
};

/// Prints every row of a view that is not sparse. `format(bytes)` gives an element's text.
template <typename Format>
void print_dense_rows(std::ostream& out, const BoundView& view, const RowPunctuation& marks,
                      const Format& format) {
  if (view.element_count() == 0) {
    return;
  }
  ElementReader reader(view);
  for (std::uint64_t row = 0; row < view.rows() && out; ++row) {
    out << (row == 0 ? "" : marks.between_rows) << marks.before_row;
    for (std::uint64_t column = 0; column < view.columns(); ++column) {
      out << (column == 0 ? "" : marks.between_elements) << format(reader.at({row, column}));
    }
    out << marks.after_row;
  }
}

}  // namespace ptxstep
