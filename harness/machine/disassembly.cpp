#include "harness/machine/disassembly.hpp"

#include "base/process.hpp"
#include "base/text.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t bytes_before = 4ULL * 16;
constexpr std::uint64_t bytes_after = 2ULL * 16;

/// A function's instructions, by their offsets.
using Listing = std::map<std::uint64_t, std::string>;

Listing disassemble(const fs::path& nvdisasm, const ptx::MachineCode& code,
                    const ptx::MachineCode::Function& function) {
  const TemporaryFolder folder;
  write_file(folder / "code.cubin", text_of(code.cubin()));
  const CommandResult result =
      run_command({.arguments = {nvdisasm, "--print-code", "--cuda-function-index",
                                 std::to_string(function.symbol), folder / "code.cubin"}});
  Listing listing;
  bool is_inside = false;
  for (std::string_view line : split(result.output, '\n')) {
    line = trim(line);
    is_inside = line.starts_with(".text.") ? line == ".text." + function.name + ":" : is_inside;
    const std::size_t end = line.find("*/");
    if (!is_inside || !line.starts_with("/*") || end == std::string_view::npos) {
      continue;
    }
    if (const auto offset = parse_unsigned(fmt::format("0x{}", line.substr(2, end - 2)))) {
      listing.try_emplace(*offset, trim(line.substr(end + 2, line.rfind(';') - end - 2)));
    }
  }
  return listing;
}

}  // namespace

void add_disassembly(const ptx::MachineCode& code, std::span<Finding> findings) {
  const auto nvdisasm = findings.empty() ? std::nullopt : find_cuda_program("nvdisasm");
  std::map<const ptx::MachineCode::Function*, Listing> listings;
  for (Finding& finding : findings) {
    const auto* function = nvdisasm && finding.pc
                               ? code.function_at(static_cast<std::uint32_t>(finding.pc->value))
                               : nullptr;
    if (function == nullptr) {
      continue;
    }
    if (!listings.contains(function)) {
      listings[function] = disassemble(*nvdisasm, code, *function);
    }
    const std::uint64_t here = finding.pc->value - function->first_pc;
    for (const auto& [offset, text] : listings[function]) {
      if (offset + bytes_before >= here && offset <= here + bytes_after) {
        finding.disassembly.push_back(fmt::format("{} {:#06x}  {}", offset == here ? '>' : ' ',
                                                  function->first_pc + offset, text));
      }
    }
  }
}

}  // namespace ptxstep
