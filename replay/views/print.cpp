#include "replay/views/print.hpp"

#include <cmath>

#include "harness/data/element.hpp"
#include "harness/spec/json_text.hpp"
#include "replay/views/print_formats.hpp"

namespace ptxstep {
namespace {

void print_view_as_csv(std::ostream& out, const BoundView& view) {
  const auto format = [&](ByteSpan bytes) { return format_element(view.view().type, bytes); };
  if (!view.view().is_sparse()) {
    print_dense_rows(out, view, {.between_elements = ",", .after_row = "\n"}, format);
    return;
  }
  out << "row,column,value\n";
  ElementReader reader(view);
  view.for_each_entry([&](const SparseEntry& entry) {
    out << fmt::format("{},{},{}\n", entry.row, entry.column, format(reader.at_index(entry.index)));
  });
}

void print_view_as_json(std::ostream& out, const BoundView& view) {
  const auto format = [&](ByteSpan bytes) { return element_as_json_text(view.view().type, bytes); };
  const double norm = infinity_norm(view);
  out << fmt::format(
      R"({{"view":{},"infinity_norm":{},"shape":[{}{}],)", json_quoted(to_string(view.view())),
      element_as_json_text(ElementType::F64, std::as_bytes(std::span(&norm, 1))), view.rows(),
      view.view().is_vector() ? "" : fmt::format(",{}", view.columns()));
  if (view.view().is_sparse()) {
    out << R"("entries":[)";
    ElementReader reader(view);
    std::string_view separator;
    view.for_each_entry([&](const SparseEntry& entry) {
      out << fmt::format(R"({}{{"row":{},"column":{},"value":{}}})", separator, entry.row,
                         entry.column, format(reader.at_index(entry.index)));
      separator = ",";
    });
  } else {
    out << R"("values":[)";
    print_dense_rows(out, view,
                     view.view().is_vector() ? RowPunctuation{.between_rows = ","}
                                             : RowPunctuation{"[", ",", "]", ","},
                     format);
  }
  out << "]}\n";
}

}  // namespace

std::string element_as_json_text(ElementType type, ByteSpan bytes) {
  if (const ElementType part = component_type(type); part != type) {
    return fmt::format("[{},{}]", element_as_json_text(part, bytes),
                       element_as_json_text(part, bytes.subspan(size_of(part))));
  }
  std::string text = format_element(type, bytes);
  if (!std::isfinite(decode_element(type, bytes).real())) {
    return json_quoted(text);
  }
  // Many readers take "-0" for the integer 0.
  return text == "-0" ? "-0.0" : text;
}

void print_view(std::ostream& out, const BoundView& view, PrintFormat format,
                const PrintOptions& options) {
  switch (format) {
    case PrintFormat::Text:
      print_view_as_text(out, view, options);
      break;
    case PrintFormat::Matlab:
      print_view_as_matlab(out, view, options);
      break;
    case PrintFormat::Csv:
      print_view_as_csv(out, view);
      break;
    case PrintFormat::JsonObject:
      print_view_as_json(out, view);
      break;
  }
}

}  // namespace ptxstep
