#include "report/show/show_tensor.hpp"

#include <ostream>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "replay/views/print_formats.hpp"
#include "replay/views/tensor_view.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/tensor_contents.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

double greatest_magnitude(const Tensor& tensor, const Blob& elements) {
  return infinity_norm(BoundView(plain_view(tensor.type), tensor.name, elements, {}));
}

/// Prints each matrix in the last two dimensions, under the position that it has in the others.
void print_matrices(std::ostream& out, const Tensor& tensor, const Blob& elements,
                    const PrintOptions& options) {
  constexpr std::uint64_t shown_at_each_end = 2;
  const std::vector<std::uint64_t> outer(tensor.shape.begin(), tensor.shape.end() - 2);
  const std::vector<std::uint64_t> inner(tensor.shape.end() - 2, tensor.shape.end());
  const std::uint64_t count = tensor.element_count() / inner[0] / inner[1];
  for (std::uint64_t i = 0; i < count && out; ++i) {
    if (!options.all && i == shown_at_each_end && count > 2 * shown_at_each_end + 1) {
      out << fmt::format("... {} left out\n",
                         counted(count - 2 * shown_at_each_end, "matrix", "matrices"));
      i = count - shown_at_each_end;
    }
    std::string label = name_position("", position_of_number(outer, i));
    label.insert(label.size() - 1, ", :, :");
    out << label << '\n';
    View matrix = view_of_elements(tensor.type, inner);
    matrix.offset = i * inner[0] * inner[1];
    print_values_as_text(out, BoundView(matrix, tensor.name, elements, {}), options);
  }
}

void print_tensor_text(std::ostream& out, const Tensor& tensor, const Blob& elements,
                       const PrintOptions& options) {
  out << fmt::format("{}: {}, {}, greatest magnitude {:.9g}\n", printable(tensor.name),
                     describe_shape(tensor), counted(tensor.element_count(), "element"),
                     greatest_magnitude(tensor, elements));
  if (tensor.shape.empty()) {
    out << "  " << format_element(tensor.type, elements.read_all()) << '\n';
  } else if (tensor.shape.size() <= 2) {
    print_values_as_text(
        out, BoundView(view_of_elements(tensor.type, tensor.shape), tensor.name, elements, {}),
        options);
  } else {
    print_matrices(out, tensor, elements, options);
  }
}

/// Prints the part of the tensor that has the dimensions in `shape`, from element `next` on.
void print_nested(std::ostream& out, ElementType type, std::span<const std::uint64_t> shape,
                  ElementReader& reader, std::uint64_t& next) {
  if (shape.empty()) {
    out << element_as_json_text(type, reader.at_index(next++));
    return;
  }
  out << '[';
  for (std::uint64_t i = 0; i < shape.front() && out; ++i) {
    out << (i == 0 ? "" : ",");
    print_nested(out, type, shape.subspan(1), reader, next);
  }
  out << ']';
}

void print_tensor_json(std::ostream& out, const Tensor& tensor, const Blob& elements) {
  const double norm = greatest_magnitude(tensor, elements);
  out << fmt::format(R"({{"type":"{}","greatest_magnitude":{},"shape":{},"values":)",
                     to_string(tensor.type),
                     element_as_json_text(ElementType::F64, std::as_bytes(std::span(&norm, 1))),
                     dump_json(tensor.shape));
  const BoundView flat(plain_view(tensor.type), tensor.name, elements, {});
  ElementReader reader(flat);
  std::uint64_t next = 0;
  print_nested(out, tensor.type, tensor.shape, reader, next);
  out << "}\n";
}

}  // namespace

void print_tensor(std::ostream& out, const Tensor& tensor, DeviceAddress start,
                  const Blob& contents, PrintFormat format, const PrintOptions& options) {
  const Blob elements = gather_elements(tensor, start, contents);
  if (format == PrintFormat::Text) {
    print_tensor_text(out, tensor, elements, options);
  } else if (format == PrintFormat::JsonObject) {
    print_tensor_json(out, tensor, elements);
  } else {
    print_view(out,
               BoundView(view_of_elements(tensor.type, tensor.shape), tensor.name, elements, {}),
               format, options);
  }
}

}  // namespace ptxstep
