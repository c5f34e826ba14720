#pragma once

#include <string>
#include <string_view>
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

/// The symbols that `wanted` names. It may be mangled, plain, or any of KernelName's forms.
std::vector<std::string> match_kernels(std::string_view wanted,
                                       const std::vector<std::string>& symbols);

/// Splits at the commas that are outside all brackets, and trims the pieces.
std::vector<std::string> split_arguments(std::string_view text);

}  // namespace ptxstep
