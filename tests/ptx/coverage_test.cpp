// Holds the instruction table against the recorded forms, and docs/instructions.md against both.

#include <map>
#include <set>

#include "ptx/exec/instructions/table.hpp"
#include "tests/ptx/recorded_forms.hpp"

namespace ptxstep::test {
namespace {

/// A form of several statements counts for each mnemonic in it.
std::map<std::string, std::size_t> count_recorded_forms() {
  std::map<std::string, std::size_t> counts;
  for (const RecordedForm& form : read_forms(committed_recording())) {
    std::set<std::string> mnemonics;
    for (std::string_view statement : split(form.text, ';')) {
      statement = trim(statement);
      mnemonics.emplace(statement.substr(0, statement.find_first_of(". ")));
    }
    for (const std::string& mnemonic : mnemonics) {
      ++counts[mnemonic];
    }
  }
  return counts;
}

/// Where those are checked that give no result for a row of operands.
std::string checked_elsewhere(std::string_view mnemonic) {
  const std::map<std::string_view, std::string_view> groups{
      {" bra brkpt brx call discard exit getctarank griddepcontrol mapa ret trap ",
       "small kernels"},
      {" clmad clusterlaunchcontrol tcgen05 ", "[the ISA alone](#forms-that-no-gpu-has-checked)"},
      {" suld suq sured sust tex tld4 txq ", "[textures.md](textures.md)"},
      {" cp mbarrier setmaxnreg tensormap ", "[asynchronous.md](asynchronous.md)"},
      {" ldmatrix mma movmatrix stmatrix wgmma wmma ", "[tensor-cores.md](tensor-cores.md)"}};
  for (const auto& [mnemonics, place] : groups) {
    if (contains(mnemonics, fmt::format(" {} ", mnemonic))) {
      return std::string(place);
    }
  }
  return {};
}

std::string exactness_of(const ptx::InstructionRow& row) {
  if (row.lower == nullptr) {
    return fmt::format("refused: {}", row.missing);
  }
  if (is_among(name_of(row.opcode),
               {"cos", "div", "ex2", "lg2", "rcp", "rsqrt", "sin", "sqrt", "tanh"})) {
    return "exact; [approximate forms](approximate.md) bounded off sm_90";
  }
  if (row.opcode == ptx::Opcode::Tex) {
    return "exact, but for gradients; filtering as on sm_90";
  }
  if (is_among(name_of(row.opcode), {"mma", "tcgen05", "wgmma", "wmma"})) {
    return "exact; floating-point forms bounded off sm_90";
  }
  return is_among(name_of(row.opcode), {"add", "mul", "sub"})
             ? "exact, but for [contraction](contraction.md)"
             : "exact";
}

std::string coverage_table() {
  auto counts = count_recorded_forms();
  std::string table =
      "| instruction | on the CPU | recorded forms | otherwise checked by |\n|---|---|---|---|\n";
  for (const ptx::InstructionRow& row : ptx::instruction_table()) {
    const std::size_t count = counts[std::string(name_of(row.opcode))];
    table += fmt::format("| `{}` | {} | {} | {} |\n", name_of(row.opcode), exactness_of(row),
                         count == 0 ? "" : std::to_string(count),
                         checked_elsewhere(name_of(row.opcode)));
  }
  return table +
         fmt::format("\nThe recording has {} forms.\n", read_forms(committed_recording()).size());
}

}  // namespace

TEST_CASE("every arithmetic instruction that runs has a recorded form") {
  const auto counts = count_recorded_forms();
  for (const ptx::InstructionRow& row : ptx::instruction_table()) {
    if (row.lower != nullptr && checked_elsewhere(name_of(row.opcode)).empty()) {
      CHECK_MESSAGE(counts.contains(std::string(name_of(row.opcode))),
                    std::string(name_of(row.opcode)));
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
