#include "base/finding.hpp"

#include <fmt/format.h>

#include "base/enum_names.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<FindingKind, 13> finding_kind_names{
    {"difference", "divergence", "out-of-bounds", "misaligned", "uninitialized", "race", "barrier",
     "hang", "assert", "nan", "trap", "arithmetic", "overflow"}};

}  // namespace

std::string_view to_string(FindingKind kind) { return finding_kind_names.name(kind); }

std::optional<FindingKind> parse_finding_kind(std::string_view name) {
  return finding_kind_names.parse(name);
}

std::string name_line(std::string_view file, std::uint32_t line) {
  const bool is_header = !file.empty() && !file.ends_with(".cu") && !file.ends_with(".py");
  return is_header ? fmt::format("line {} of {}", line, file.substr(file.rfind('/') + 1))
                   : fmt::format("line {}", line);
}

void Finding::take_place_of(const Finding& there) {
  std::tie(file, line, ptx_line, block, thread, pc) =
      std::tie(there.file, there.line, there.ptx_line, there.block, there.thread, there.pc);
}

std::string name_place(const Finding& finding) {
  const std::string instruction = finding.pc
                                      ? "offset " + to_string(*finding.pc)
                                      : fmt::format("PTX line {}", finding.ptx_line.value_or(0));
  return finding.line ? fmt::format("{} ({})", name_line(finding.file, *finding.line), instruction)
                      : instruction;
}

}  // namespace ptxstep
