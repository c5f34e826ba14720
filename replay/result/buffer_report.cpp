#include "replay/result/buffer_report.hpp"

#include <cmath>

#include "base/text.hpp"
#include "replay/views/tensor_view.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {

void set_compared_tensor(BufferReport& buffer, ComparedTensor compared,
                         const std::vector<std::uint64_t>& gathered, DeviceAddress start) {
  const Tensor& tensor = compared.tensor;
  if (std::optional<ElementDifference>& first = buffer.comparison.first) {
    compared.first = position_of_number(gathered, first->index);
    first->index = (address_of(tensor, compared.first) - start) / size_of(tensor.type);
  }
  if (buffer.contents && gathered.size() >= 2) {
    KeptContents as_matrix = *buffer.contents;
    const std::uint64_t rows = buffer.comparison.elements / gathered.back();
    as_matrix.a = BoundView(view_of_elements(tensor.type, {rows, gathered.back()}), buffer.name,
                            as_matrix.a.contents(), {});
    buffer.contents = std::make_shared<const KeptContents>(std::move(as_matrix));
  }
  buffer.typed = {plain_view(tensor.type), TypeOrigin::Tensor};
  buffer.tensor = std::move(compared);
}

const std::string& name_of(const BufferReport& buffer) {
  return buffer.tensor ? buffer.tensor->tensor.name : buffer.name;
}

const std::string& other_name_of(const BufferReport& buffer) {
  return buffer.tensor ? buffer.tensor->other.name : buffer.other_name;
}

const std::string& array_of(const Finding& finding) {
  return finding.tensor ? finding.tensor->name : finding.buffer;
}

std::string describe_form(const BufferReport& buffer) {
  if (!buffer.tensor) {
    return describe(buffer.typed);
  }
  const std::string own = describe_shape(buffer.tensor->tensor);
  const std::string other = describe_shape(buffer.tensor->other);
  return own == other ? own : own + " and " + other;
}

void locate_difference(Finding& finding, const BufferReport& buffer) {
  const ElementDifference& first = buffer.comparison.first.value();
  finding.buffer = buffer.name;
  finding.index = static_cast<std::int64_t>(first.index);
  finding.row = first.row;
  finding.column = first.column;
  finding.count = buffer.comparison.count;
  if (buffer.tensor) {
    locate_in_tensor(finding, buffer.tensor->tensor, buffer.tensor->first);
  }
}

std::string describe_outside(const BufferReport& buffer) {
  if (buffer.is_outside_tensors) {
    return " outside its tensors";
  }
  return buffer.outside_of.empty() ? "" : " outside its view " + buffer.outside_of;
}

std::string describe_first(const BufferReport& buffer) {
  if (buffer.tensor) {
    return name_position(name_of(buffer), buffer.tensor->first);
  }
  const ElementDifference& element = buffer.comparison.first.value();
  std::string text = fmt::format("{}[{}]", buffer.name, element.index);
  if (element.row && element.column) {
    text += fmt::format(" (row {}, column {})", *element.row, *element.column);
  } else if (element.position && *element.position != element.index) {
    text += fmt::format(" (element {} of the view)", *element.position);
  }
  return text;
}

std::string describe_first_values(const BufferReport& buffer) {
  const ElementDifference& first = buffer.comparison.first.value();
  return fmt::format("{} is {} and {}", describe_first(buffer), first.a, first.b);
}

std::string describe_difference(const BufferReport& buffer, const std::string& a,
                                const std::string& b) {
  const Comparison& figures = buffer.comparison;
  const ElementDifference& first = figures.first.value();
  const bool look_alike = first.a == first.b;
  constexpr std::uint64_t max_ulps_worth_counting = 9999;
  const bool counts_ulps = !is_integer(buffer.typed.view.type) && figures.max_ulp != 0 &&
                           figures.max_ulp <= max_ulps_worth_counting &&
                           std::isfinite(figures.norm_difference);
  return fmt::format("{} of {} of {} differ{}{}{}, first {}: {} in {} and {} in {}", figures.count,
                     counted(figures.elements, "element"), name_of(buffer),
                     figures.count == 1 ? "s" : "", describe_outside(buffer),
                     counts_ulps ? fmt::format(" by up to {} ULP", figures.max_ulp) : "",
                     describe_first(buffer), look_alike ? first.a_bits : first.a, a,
                     look_alike ? first.b_bits : first.b, b);
}

}  // namespace ptxstep
