#include <algorithm>
#include <cctype>
#include <cmath>
#include <unordered_set>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "replay/views/print_formats.hpp"

namespace ptxstep {
namespace {

/// The keywords of MATLAB and Octave, and the functions that the output itself calls.
constexpr std::string_view reserved_matlab_names =
    " break case catch classdef continue do else elseif end end_try_catch end_unwind_protect"
    " endarguments endclassdef endenumeration endevents endfor endfunction endif endmethods"
    " endparfor endproperties endspmd endswitch endwhile for function global if otherwise parfor"
    " persistent return spmd switch try until unwind_protect unwind_protect_cleanup while"
    " Inf NaN complex sparse zeros ";

constexpr std::size_t longest_matlab_name = 63;

std::string matlab_identifier(std::string_view buffer_name) {
  std::string name(buffer_name);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0) {
    name.insert(name.begin(), 'x');
  }
  if (contains(reserved_matlab_names, fmt::format(" {} ", name))) {
    name += '_';
  }
  return name.substr(0, longest_matlab_name);
}

std::string matlab_double(double value) {
  if (std::isnan(value)) {
    return "NaN";
  }
  if (std::isinf(value)) {
    return value < 0 ? "-Inf" : "Inf";
  }
  return fmt::format("{}", value);
}

bool is_beyond_matlab_double(ElementType type, ByteSpan bytes) {
  return is_integer(type) && std::fabs(decode_element(type, bytes).real()) >= 0x1p53;
}

/// Everything is printed as the double that equals it, since that is what MATLAB reads.
std::string matlab_element(ElementType type, ByteSpan bytes) {
  if (is_beyond_matlab_double(type, bytes)) {
    // One such literal gives the whole array its type.
    return format_element_bits(type, bytes) + (type == ElementType::I64 ? "s64" : "u64");
  }
  const std::complex<double> value = decode_element(type, bytes);
  if (class_of(type) == ElementClass::Complex) {
    // Written as a sum, an infinite part would make the other NaN.
    return fmt::format("complex({},{})", matlab_double(value.real()), matlab_double(value.imag()));
  }
  return matlab_double(value.real());
}

void print_sparse_matlab(std::ostream& out, const BoundView& view, const std::string& name) {
  const ElementType type = view.view().type;
  ElementReader reader(view);
  if (is_integer(type)) {
    view.for_each_entry([&](const SparseEntry& entry) {
      if (is_beyond_matlab_double(type, reader.at_index(entry.index))) {
        throw UnsupportedError(
            "buffer '{}': MATLAB's sparse matrices hold doubles, which cannot hold {}; use CSV",
            excerpt(view.buffer_name()), format_element(type, reader.at_index(entry.index)));
      }
    });
  }
  out << fmt::format("{} = sparse({}, {});\n", name, view.rows(), view.columns());
  std::uint64_t row = 0;
  std::unordered_set<std::uint64_t> columns_of_row;
  view.for_each_entry([&](const SparseEntry& entry) {
    if (entry.row != row) {
      row = entry.row;
      columns_of_row = decltype(columns_of_row)();
    }
    const std::string target = fmt::format("{}({}, {})", name, entry.row + 1, entry.column + 1);
    const bool repeated = !columns_of_row.insert(entry.column).second;
    out << fmt::format("{} = {}{};\n", target, repeated ? target + " + " : "",
                       matlab_element(type, reader.at_index(entry.index)));
  });
}

}  // namespace

std::vector<std::string> matlab_variables(const std::vector<std::string>& names) {
  std::unordered_set<std::string> taken(names.begin(), names.end());
  std::vector<std::string> variables;
  for (const std::string& name : names) {
    std::string variable = matlab_identifier(name);
    const std::string stem = variable.substr(0, longest_matlab_name - 8);
    const bool is_changed = variable != name;
    for (std::size_t n = variables.size(); is_changed && !taken.insert(variable).second; ++n) {
      variable = fmt::format("{}_{}", stem, n);
    }
    variables.push_back(variable);
  }
  return variables;
}

void print_view_as_matlab(std::ostream& out, const BoundView& view, const PrintOptions& options) {
  const std::string name =
      options.variable.empty() ? matlab_identifier(view.buffer_name()) : options.variable;
  if (view.view().is_sparse()) {
    print_sparse_matlab(out, view, name);
  } else if (view.element_count() == 0) {
    out << fmt::format("{} = zeros({}, {});\n", name, view.rows(), view.columns());
  } else {
    out << name << " = [\n";
    print_dense_rows(out, view, {.before_row = "  ", .between_elements = " ", .after_row = "\n"},
                     [&](ByteSpan bytes) { return matlab_element(view.view().type, bytes); });
    out << "];\n";
  }
}

}  // namespace ptxstep
