#include "harness/doctor.hpp"

#include <iostream>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "capture/supervisor/supervisor.hpp"
#include "cli/common/command.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<Health, 3> health_names{{"ok", "missing", "broken"}};

int execute_doctor(const Arguments& arguments) {
  std::vector<Diagnosis> diagnoses = diagnose_machine();
  try {
    diagnoses.push_back({"recorder", Health::Found, find_injected_library()});
  } catch (const SystemError& error) {
    diagnoses.push_back({"recorder", Health::Missing, error.what()});
  }
  bool is_broken = false;
  std::vector<std::vector<std::string>> rows;
  Json parts = Json::array();
  for (const Diagnosis& diagnosis : diagnoses) {
    const std::string health(health_names.name(diagnosis.health));
    is_broken = is_broken || diagnosis.health == Health::Broken;
    rows.push_back({diagnosis.part, health, diagnosis.detail});
    parts.push_back({{"part", diagnosis.part}, {"health", health}, {"detail", diagnosis.detail}});
  }
  if (arguments.has("json")) {
    std::cout << dump_json({{"status", is_broken ? "error" : "ok"},
                            {"findings", Json::array()},
                            {"parts", parts}},
                           2)
              << '\n';
  } else {
    std::cout << printable(format_table(rows, ""));
  }
  return is_broken ? 2 : 0;
}

}  // namespace

CliCommand doctor_command_line() {
  return {.name = "doctor",
          .summary = "find the driver, GPUs, NVRTC, CUPTI and headers, and try them together",
          .options = {{"json", "", "print the result as one JSON object"}},
          .example = "ptxstep doctor",
          .run = execute_doctor};
}

}  // namespace ptxstep
