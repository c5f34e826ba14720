// Each layout goes over its elements twice, to measure and then to print, so that nothing as large
// as the buffer is ever held.

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "replay/views/print_formats.hpp"

namespace ptxstep {
namespace {

/// Positions from 0 to `count`, less those from `gap_begin` to `gap_end`.
struct ShownPositions {
  std::uint64_t count = 0;
  std::uint64_t gap_begin = 0;
  std::uint64_t gap_end = 0;

  bool has_gap() const { return gap_begin != gap_end; }
  bool follows_gap(std::uint64_t position) const { return has_gap() && position == gap_end; }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (std::uint64_t i = 0; i < count; i = i + 1 == gap_begin ? gap_end : i + 1) {
      visit(i);
    }
  }
};

/// All of up to `maximum` positions, or else `each_end` at the start and at the end.
ShownPositions choose_shown(std::uint64_t count, std::uint64_t maximum, std::uint64_t each_end,
                            const PrintOptions& options) {
  if (options.all || count <= maximum) {
    return {.count = count};
  }
  return {.count = count, .gap_begin = each_end, .gap_end = count - each_end};
}

std::string bracketed(std::uint64_t position) { return fmt::format("[{}]", position); }

void print_text_gap(std::ostream& out, const ShownPositions& shown, std::string_view singular,
                    std::string_view plural = {}) {
  out << fmt::format("  ... {} left out\n",
                     counted(shown.gap_end - shown.gap_begin, singular, plural));
}

void print_vector_text(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  constexpr std::uint64_t max_per_line = 8;
  ShownPositions shown = choose_shown(view.rows(), 256, 64, options);
  shown.gap_end = align_up(shown.gap_end, max_per_line);
  ElementReader reader(view);
  const auto text_at = [&](std::uint64_t i) {
    return format_element(view.view().type, reader.at({.row = i}));
  };
  std::size_t width = 0;
  shown.for_each([&](std::uint64_t i) { width = std::max(width, text_at(i).size()); });
  std::uint64_t per_line = max_per_line;
  while (per_line > 1 && per_line * (width + 2) > 88) {
    per_line /= 2;
  }
  const std::size_t label_width = bracketed(align_down(view.rows() - 1, per_line)).size();
  shown.for_each([&](std::uint64_t i) {
    if (shown.follows_gap(i)) {
      print_text_gap(out, shown, "element");
    }
    if (i % per_line == 0) {
      out << fmt::format("  {:>{}}", bracketed(i), label_width);
    }
    const bool ends_line = (i + 1) % per_line == 0 || i + 1 == view.rows();
    out << fmt::format("  {:>{}}{}", text_at(i), width, ends_line ? "\n" : "");
  });
}

void print_matrix_text(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  const ShownPositions rows = choose_shown(view.rows(), 32, 8, options);
  const ShownPositions columns = choose_shown(view.columns(), 12, 3, options);
  ElementReader reader(view);
  const auto text_at = [&](Coordinates place) {
    return view.index_of(place) ? format_element(view.view().type, reader.at(place)) : ".";
  };
  std::size_t width = bracketed(view.columns() - 1).size();
  rows.for_each([&](std::uint64_t row) {
    columns.for_each(
        [&](std::uint64_t column) { width = std::max(width, text_at({row, column}).size()); });
  });
  const std::size_t label_width = bracketed(view.rows() - 1).size();
  const auto print_line = [&](std::string_view label, const auto& text_of_column) {
    out << fmt::format("  {:>{}}", label, label_width);
    columns.for_each([&](std::uint64_t column) {
      out << fmt::format("{}  {:>{}}", columns.follows_gap(column) ? "  ..." : "",
                         text_of_column(column), width);
    });
    out << '\n';
  };
  print_line("", bracketed);
  rows.for_each([&](std::uint64_t row) {
    if (rows.follows_gap(row)) {
      print_text_gap(out, rows, "row");
    }
    print_line(bracketed(row), [&](std::uint64_t column) { return text_at({row, column}); });
  });
}

void print_sparse_text(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  const ShownPositions shown = choose_shown(view.element_count(), 64, 16, options);
  ElementReader reader(view);
  const auto for_each_shown = [&](const auto& visit) {
    std::uint64_t number = 0;
    view.for_each_entry([&](const SparseEntry& entry) {
      if (number < shown.gap_begin || number >= shown.gap_end) {
        visit(number, entry, format_element(view.view().type, reader.at_index(entry.index)));
      }
      ++number;
    });
  };
  std::size_t width = std::string_view("value").size();
  for_each_shown([&](std::uint64_t, const SparseEntry&, const std::string& text) {
    width = std::max(width, text.size());
  });
  const std::size_t row_width = std::max<std::size_t>(3, std::to_string(view.rows()).size());
  const std::size_t column_width = std::max<std::size_t>(6, std::to_string(view.columns()).size());
  const auto print_line = [&](const auto& row, const auto& column, std::string_view value) {
    out << fmt::format("  {:>{}}  {:>{}}  {:>{}}\n", row, row_width, column, column_width, value,
                       width);
  };
  print_line("row", "column", "value");
  for_each_shown([&](std::uint64_t number, const SparseEntry& entry, const std::string& text) {
    if (shown.follows_gap(number)) {
      print_text_gap(out, shown, "entry", "entries");
    }
    print_line(entry.row, entry.column, text);
  });
}

}  // namespace

void print_view_as_text(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  out << fmt::format("{}: {}, {}, infinity norm {:.9g}\n", printable(view.buffer_name()),
                     printable(to_string(view.view())), counted(view.element_count(), "element"),
                     infinity_norm(view));
  print_values_as_text(out, view, options);
}

void print_values_as_text(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  if (view.element_count() == 0) {
    return;
  }
  if (view.view().is_vector()) {
    print_vector_text(out, view, options);
  } else if (view.view().is_sparse()) {
    print_sparse_text(out, view, options);
  } else {
    print_matrix_text(out, view, options);
  }
}

}  // namespace ptxstep
