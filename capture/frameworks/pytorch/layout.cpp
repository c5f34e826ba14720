#include "capture/frameworks/pytorch/layout.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

struct Release {
  std::string_view series;
  PyTorchLayout layout;
};

// clang-format off
constexpr auto releases = std::to_array<Release>({
    {"2.11.", {}},
    {"2.12.", {.allocator_name = 51, .allocator_attach = 46}},
    {"2.13.", {.tensor_sizes = 56, .tensor_offset = 144, .tensor_type = 160,
               .allocator_name = 54, .allocator_attach = 48}},
    {"2.14.", {.tensor_sizes = 56, .tensor_offset = 144, .tensor_type = 160,
               .allocator_name = 56, .allocator_attach = 50}},
    {"2.15.", {.tensor_sizes = 56, .tensor_offset = 144, .tensor_type = 160,
               .allocator_name = 56, .allocator_attach = 50}},
    {"2.16.", {.tensor_sizes = 56, .tensor_offset = 144, .tensor_type = 160,
               .allocator_name = 59, .allocator_is_ready = 7, .allocator_attach = 52}},
});
// clang-format on

}  // namespace

std::optional<PyTorchLayout> pytorch_layout_of(std::string_view version) {
  version = version.substr(0, version.find('+'));
  const auto* found = std::ranges::find_if(releases, [&](const Release& release) {
    return version.starts_with(release.series) &&
           parse_unsigned(version.substr(release.series.size()));
  });
  return found == releases.end() ? std::nullopt : std::optional(found->layout);
}

std::string_view known_pytorch_releases() { return "2.11 to 2.16"; }

}  // namespace ptxstep
