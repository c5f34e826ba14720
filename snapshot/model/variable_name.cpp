#include "snapshot/model/variable_name.hpp"

#include "base/bytes.hpp"
#include "base/text.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

std::string name_in_source(const std::string& symbol) {
  std::string_view bare = symbol;
  // With separate compilation: "__nv_static_N_", N characters, "_", and then the symbol.
  if (constexpr std::string_view prefix = "__nv_static_"; bare.starts_with(prefix)) {
    const std::size_t end = bare.find('_', prefix.size());
    const auto length = parse_unsigned(bare.substr(prefix.size(), end - prefix.size()));
    if (length && end != std::string_view::npos && fits_within(end + 2, *length, bare.size())) {
      bare.remove_prefix(end + 2 + *length);
    }
  }
  std::string name =
      without(parse_kernel_name(std::string(bare)).signature, "(anonymous namespace)::");
  for (std::size_t at = name.find("_INTERNAL_");
       at != std::string::npos && name.find("::", at) != std::string::npos;
       at = name.find("_INTERNAL_")) {
    name.erase(at, name.find("::", at) + 2 - at);
  }
  return name;
}

}  // namespace ptxstep
