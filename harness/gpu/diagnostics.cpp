#include "harness/gpu/diagnostics.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "harness/toolkit/installations.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep {
namespace {

/// What lies between `open` and the next `close`, or nothing.
std::string_view text_between(std::string_view text, std::string_view open,
                              std::string_view close) {
  const std::size_t start = text.find(open);
  if (start == std::string_view::npos) {
    return {};
  }
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

std::optional<Dim3> parse_position(std::string_view text) {
  const auto parts = split(text, ',');
  if (parts.size() != 3) {
    return std::nullopt;
  }
  const auto number = [&](std::size_t i) {
    return static_cast<std::uint32_t>(parse_unsigned(parts[i]).value_or(0));
  };
  return Dim3{number(0), number(1), number(2)};
}

}  // namespace

void add_assert_details(Finding& fault, std::string_view driver_output) {
  // Each line reads: file:12: void k(int*): block: [0,0,0], thread: [3,0,0] Assertion `x` failed.
  const auto order = [](const Dim3& block, const Dim3& thread) {
    return std::array{block.z, block.y, block.x, thread.z, thread.y, thread.x};
  };
  for (const std::string_view line : split(driver_output, '\n')) {
    const auto block = parse_position(text_between(line, "block: [", "]"));
    const auto thread = parse_position(text_between(line, "thread: [", "]"));
    if (!block || !thread || !contains(line, "Assertion `")) {
      continue;
    }
    fault.count = fault.count.value_or(0) + 1;
    if (fault.block && order(*fault.block, *fault.thread) < order(*block, *thread)) {
      continue;
    }
    const std::string_view place = line.substr(0, line.find(": "));
    const std::size_t colon = place.rfind(':');
    fault.file = without(std::string(place.substr(0, colon)), virtual_source_folder);
    fault.line = static_cast<std::uint32_t>(parse_unsigned(place.substr(colon + 1)).value_or(0));
    fault.block = block;
    fault.thread = thread;
    fault.message =
        fmt::format("assertion `{}` failed", text_between(line, "Assertion `", "` failed"));
  }
}

std::string newest_ptx_version(int driver_cuda) {
  const int major = driver_cuda / 1000;
  const int minor = driver_cuda % 1000 / 10;
  // PTX 8.x goes with CUDA 12.x, and 9.x with 13.x, but 12.6 brought no new PTX.
  return fmt::format("{}.{}", major - 4, major == 12 && minor >= 6 ? minor - 1 : minor);
}

std::string describe_version_gap(const Code& code, int driver_cuda, std::string_view driver_log) {
  const auto header = ptx::read_header(code.ptx_text());
  const std::string_view stated = text_between(driver_log, "current version is '", "'");
  return fmt::format(
      "{} is PTX {}{}, but this driver is for CUDA {} and takes PTX up to {}", code.name,
      header ? fmt::format("{}.{}", header->version_major, header->version_minor)
             : "of a newer version",
      code.compiler.empty() ? "" : " from " + code.compiler, cuda_version_text(driver_cuda),
      stated.empty() ? newest_ptx_version(driver_cuda) : std::string(stated));
}

}  // namespace ptxstep
