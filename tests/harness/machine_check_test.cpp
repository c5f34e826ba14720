// Checks machine code with no GPU, from what an H200 answered. See tests/fixtures/machine.

#include "base/files.hpp"
#include "snapshot/format/snapshot.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/patch_recording.hpp"

namespace ptxstep {
namespace {

struct RecordedCheck {
  RecordedLaunch recorded;
  Json answers;

  Outcome outcome() const {
    test::RecordedKernel kernel(find_machine_code(recorded.launch, 90).value(), answers);
    return test::examine(recorded.launch, recorded.outcome.value(), kernel);
  }
};

RecordedCheck recorded_check(const std::string& name, std::string_view kernel, bool is_right) {
  const Snapshot snapshot(test::source_path("tests/fixtures/machine/" + name));
  const Json answers =
      Json::from_cbor(read_file(test::source_path("tests/fixtures/machine/" + name + ".runs")));
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const RecordedLaunch recorded = snapshot.at(number);
    const Launch& launch = recorded.launch;
    if (launch.kernel == kernel &&
        load<int>(launch.bytes_of(launch.parameters[2])) == int{is_right}) {
      return {recorded, answers.at(number)};
    }
  }
  throw std::logic_error("there is no such launch");
}

Finding only_finding_of(std::string_view kernel) {
  const Outcome outcome = recorded_check("checked", kernel, false).outcome();
  REQUIRE(outcome.findings.size() == 1);
  return outcome.findings.front();
}

bool lists(const std::vector<Check>& checks, Check check) {
  return std::ranges::count(checks, check) == 1;
}

}  // namespace

TEST_CASE("each planted fault is found in machine code, and each control is clean") {
  using enum FindingKind;
  const std::vector<std::pair<std::string, FindingKind>> cases{
      {"overrun", OutOfBounds},   {"shared_race", Race},
      {"global_race", Race},      {"skipped_barrier", Barrier},
      {"copy_not_awaited", Race}, {"handover", Race},
      {"mbarrier", Race},         {"unwritten_shared", Uninitialized},
      {"makes_nan", Nan}};
  for (const auto& each : cases) {
    INFO(each.first);
    const Outcome control = recorded_check("checked", each.first, true).outcome();
    CHECK(control.findings.empty());
    CHECK(control.checks.value().problem.empty());
    CHECK(lists(control.checks->ran, Check::SharedRaces));
    const Finding finding = only_finding_of(each.first);
    CHECK(finding.kind == each.second);
    CHECK(finding.pc.has_value());
  }
}

TEST_CASE("a finding in machine code has its block, thread and element") {
  const Finding overrun = only_finding_of("overrun");
  CHECK(overrun.block == Dim3{1, 0, 0});
  CHECK(overrun.thread == Dim3{125, 0, 0});
  CHECK(overrun.index == 256);
  CHECK(overrun.count == 3);

  CHECK(only_finding_of("shared_race").block == Dim3{1, 0, 0});
  CHECK(only_finding_of("makes_nan").thread == Dim3{22, 0, 0});

  const Finding race = only_finding_of("global_race");
  CHECK(race.index == 7);
  CHECK(race.thread == Dim3{5, 0, 0});
  CHECK(race.block != race.other.value().block);
}

TEST_CASE("blocks that synchronise through memory raise no alarm, and the gap is named") {
  const Outcome outcome = recorded_check("checked", "fenced_flag", true).outcome();
  CHECK(outcome.findings.empty());
  CHECK(lists(outcome.checks.value().not_possible, Check::GlobalRaces));
  CHECK(!lists(outcome.checks->ran, Check::GlobalRaces));
}

TEST_CASE("a fault gets its instruction and thread") {
  for (const auto& [name, kind] : {std::pair("wild", FindingKind::OutOfBounds),
                                   {"misaligned", FindingKind::Misaligned},
                                   {"trap", FindingKind::Trap}}) {
    const Finding fault = recorded_check(name, name, false).outcome().fault.value();
    CHECK(fault.kind == kind);
    CHECK(fault.pc.has_value());
    CHECK(fault.block == Dim3{1, 0, 0});
    CHECK(fault.thread == Dim3{22, 0, 0});
    CHECK(fault.address.has_value() == (kind != FindingKind::Trap));
  }
}

TEST_CASE("a check that could not finish is a problem, and is not listed as run") {
  RecordedCheck check = recorded_check("checked", "shared_race", false);
  SUBCASE("the run that logs blocks faults") {
    for (Json& answer : check.answers) {
      if (answer.contains("modes") && answer["modes"] == patch::LogBlocks) {
        answer["faults"] = true;
      }
    }
  }
  SUBCASE("a wild store has damaged the log") {
    const auto run = std::ranges::find_if(check.answers, [](const Json& answer) {
      return answer.contains("modes") && answer["modes"] == patch::LogBlocks;
    });
    std::ranges::fill(run[2].get_binary(), 0xEE);
  }
  const CheckCoverage checks = check.outcome().checks.value();
  CHECK(!checks.problem.empty());
  CHECK(lists(checks.ran, Check::Bounds));
  CHECK(!lists(checks.ran, Check::SharedRaces));
}

}  // namespace ptxstep
