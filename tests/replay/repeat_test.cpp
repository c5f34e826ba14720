// Runs that disagree, on a device that is told what each run gives.

#include "replay/launch/repeat.hpp"

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "replay/run/run_spec.hpp"

namespace ptxstep {
namespace {

class ScriptedDevice final : public Device {
 public:
  explicit ScriptedDevice(std::vector<Outcome> outcomes) : outcomes_(std::move(outcomes)) {}

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                    std::vector<std::string>& /*notes*/) override {
    return code;
  }
  void check(const Launch& /*launch*/) override {}
  Outcome run(const Launch& /*launch*/) override { return outcomes_.at(runs_++); }

 private:
  DeviceInfo info_;
  std::vector<Outcome> outcomes_;
  std::size_t runs_ = 0;
};

Outcome outcome_storing(float value, const std::string& printed = "") {
  return {.changed = {{0, Blob::from_bytes(std::as_bytes(std::span(&value, 1)))}},
          .printed = printed,
          .milliseconds = 1};
}

Report report_of_runs(const std::vector<Outcome>& outcomes, const Tolerance& tolerance = {}) {
  constexpr std::string_view ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() {}";
  const Launch launch{
      .code = std::make_shared<const Code>(Code{.ptx = Blob::from_bytes(bytes_of(ptx))}),
      .kernel = "k",
      .buffers = {{.name = "y", .address = {mib}, .contents = Blob(4), .type = ElementType::F32}}};
  ScriptedDevice device(outcomes);
  return {.launches = {
              report_run(0, launch, run_repeatedly(device, launch, outcomes.size(), {tolerance}))}};
}

TEST_CASE("repeat: runs that disagree are a finding") {
  const std::vector outcomes{outcome_storing(1), outcome_storing(1), outcome_storing(1.0000001F)};
  const Report report = report_of_runs(outcomes);
  REQUIRE(report.status() == Status::Differs);
  CHECK(report.launches.front().verdict == Verdict::Nondeterministic);
  CHECK(report.findings().front().cause == "nondeterministic");
  CHECK(contains(report.findings().front().message, "1 of 3 runs"));
  CHECK(report_of_runs(outcomes, {.ulp = 1}).status() == Status::Ok);
}

TEST_CASE("repeat: runs must print the same lines, in any order") {
  const Outcome first = outcome_storing(1, "a\nb\n");
  CHECK(report_of_runs({first, outcome_storing(1, "b\na\n")}).status() == Status::Ok);
  CHECK(report_of_runs({first, outcome_storing(1, "a\na\n")}).status() == Status::Differs);
}

TEST_CASE("repeat: a finding of a later run is kept") {
  Outcome stray = outcome_storing(1);
  stray.findings.push_back({.kind = FindingKind::OutOfBounds});
  CHECK(report_of_runs({outcome_storing(1), stray}).status() == Status::Fault);
}

}  // namespace
}  // namespace ptxstep
