#include "replay/result/buffer_report.hpp"

#include <cmath>

#include "base/text.hpp"

namespace ptxstep {

std::string describe_outside(const BufferReport& buffer) {
  return buffer.outside_of.empty() ? "" : " outside its view " + buffer.outside_of;
}

std::string describe_element(const std::string& buffer, const ElementDifference& element) {
  std::string text = fmt::format("{}[{}]", buffer, element.index);
  if (element.row && element.column) {
    text += fmt::format(" (row {}, column {})", *element.row, *element.column);
  } else if (element.position && *element.position != element.index) {
    text += fmt::format(" (element {} of the view)", *element.position);
  }
  return text;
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
                     counted(figures.elements, "element"), buffer.name,
                     figures.count == 1 ? "s" : "", describe_outside(buffer),
                     counts_ulps ? fmt::format(" by up to {} ULP", figures.max_ulp) : "",
                     describe_element(buffer.name, first), look_alike ? first.a_bits : first.a, a,
                     look_alike ? first.b_bits : first.b, b);
}

}  // namespace ptxstep
