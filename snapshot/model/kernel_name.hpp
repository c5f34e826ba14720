#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ptxstep {

/// A kernel's symbol taken apart. For `void ns::scale<float, 4>(float*, int)`:
struct KernelName {
  std::string base;                          ///< "scale"
  std::string scoped;                        ///< "ns::scale"
  std::string qualified;                     ///< "ns::scale<float, 4>"
  std::string signature;                     ///< "ns::scale<float, 4>(float*, int)"
  std::vector<std::string> parameter_types;  ///< Empty for an `extern "C"` kernel.
};

KernelName parse_kernel_name(const std::string& symbol);

/// The name for reports: qualified, and with template arguments unless they are very long.
std::string display_name(const std::string& symbol);

/// Finds kernels by a name that is mangled, plain, or any of KernelName's forms.
class KernelIndex {
 public:
  explicit KernelIndex(std::vector<std::string> symbols);

  /// Returns the symbols that `wanted` matches, in the most exact form that has a match.
  std::vector<std::string> match(std::string_view wanted) const;

 private:
  struct Matches {
    std::size_t form = 0;
    std::vector<std::size_t> symbols;
  };
  std::vector<std::string> symbols_;
  std::unordered_map<std::string, Matches> by_name_;
};

/// Splits at the commas that are outside all brackets, and trims the pieces.
std::vector<std::string> split_arguments(std::string_view text);

}  // namespace ptxstep
