#include "snapshot/model/launch_range.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep {

LaunchRange parse_launch_range(std::string_view text) {
  const auto parts = split(text, '-');
  const auto first = parse_unsigned(parts.front());
  const auto last = parts.back().empty() ? UINT64_MAX : parse_unsigned(parts.back());
  if (parts.size() > 2 || !first || !last || *last < *first) {
    throw InputError("--launch {}: expected N, N-M with N no greater than M, or N-", text);
  }
  return {*first, *last};
}

}  // namespace ptxstep
