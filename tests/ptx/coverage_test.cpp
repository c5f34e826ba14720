// Holds the instruction table against the recorded forms, and docs/instructions.md against both.

#include <map>
#include <set>

#include "ptx/exec/instructions/table.hpp"
#include "tests/ptx/recorded_forms.hpp"

namespace ptxstep::test {
namespace {

struct FormCounts {
  std::size_t exact = 0;
  std::size_t approximate = 0;
};

/// A form of several statements counts for each mnemonic in it.
std::map<std::string, FormCounts> count_recorded_forms() {
  std::map<std::string, FormCounts> counts;
  for (const RecordedForm& form : read_forms(committed_recording())) {
    std::set<std::string> mnemonics;
    for (std::string_view statement : split(form.text, ';')) {
      statement = trim(statement);
      mnemonics.emplace(statement.substr(0, statement.find_first_of(". ")));
    }
    for (const std::string& mnemonic : mnemonics) {
      ++(form.is_approximate() ? counts[mnemonic].approximate : counts[mnemonic].exact);
    }
  }
  return counts;
}

/// Where those are checked that give no result for a row of operands.
std::string checked_elsewhere(std::string_view mnemonic) {
  const std::map<std::string_view, std::string_view> groups{
      {" bra brkpt brx call discard exit getctarank griddepcontrol mapa ret trap ",
       "small kernels"},
      {" cp mbarrier setmaxnreg tensormap ", "[asynchronous.md](asynchronous.md)"},
      {" ldmatrix mma movmatrix stmatrix wgmma wmma ", "[tensor-cores.md](tensor-cores.md)"}};
  for (const auto& [mnemonics, place] : groups) {
    if (contains(mnemonics, fmt::format(" {} ", mnemonic))) {
      return std::string(place);
    }
  }
  return {};
}

std::string coverage_table() {
  auto counts = count_recorded_forms();
  std::string table =
      "| instruction | on the CPU | exact forms | bounded forms | otherwise checked by |\n"
      "|---|---|---|---|---|\n";
  const auto cell = [](std::size_t count) { return count == 0 ? "" : std::to_string(count); };
  for (const ptx::InstructionRow& row : ptx::instruction_table()) {
    const FormCounts count = counts[std::string(row.mnemonic)];
    table +=
        fmt::format("| `{}` | {} | {} | {} | {} |\n", row.mnemonic,
                    row.lower != nullptr ? "runs" : fmt::format("refused: {}", row.missing),
                    cell(count.exact), cell(count.approximate), checked_elsewhere(row.mnemonic));
  }
  return table +
         fmt::format("\nThe recording has {} forms.\n", read_forms(committed_recording()).size());
}

}  // namespace

TEST_CASE("every arithmetic instruction that runs has a recorded form") {
  const auto counts = count_recorded_forms();
  for (const ptx::InstructionRow& row : ptx::instruction_table()) {
    if (row.lower != nullptr && checked_elsewhere(row.mnemonic).empty()) {
      CHECK_MESSAGE(counts.contains(std::string(row.mnemonic)), std::string(row.mnemonic));
    }
  }
}

TEST_CASE("the documented coverage is that of the instruction table") {
  const fs::path path = source_path("docs/instructions.md");
  const std::string page = read_file(path);
  const std::string wanted =
      page.substr(0, page.find("| instruction | on the CPU |")) + coverage_table();
  if (environment_variable("PTXSTEP_UPDATE_DOCS")) {
    write_file(path, wanted);
  }
  CHECK_MESSAGE(bool(read_file(path) == wanted), "run this test with PTXSTEP_UPDATE_DOCS=1");
}

}  // namespace ptxstep::test
