#include "check/faults/fault_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

ptx::FaultyAccess misaligned_at(const ptx::WarpStep& step) {
  return {.step = step, .fault = {.kind = FindingKind::Misaligned, .message = "not aligned"}};
}

/// Stands for a checker that knows more.
struct Blamer {
  explicit Blamer(ptx::Context& of) : context(of) {}
  void on(const ptx::FaultyAccess& event) { context.blamed_lanes = event.step.lanes; }

  ptx::Context& context;
};

TEST_CASE("faults: those of one line are one finding, with their count") {
  Scene s;
  const auto findings =
      findings_of<ptx::FaultChecker>(s, {misaligned_at(s.step(1, 0)), misaligned_at(s.step(1, 1))});
  CHECK(the_finding(findings, "not aligned").count == 2);
}

TEST_CASE("faults: one that an earlier checker explains is remembered and not reported") {
  Scene s;
  ptx::CheckerSet<Blamer, ptx::FaultChecker> checkers(s.launch());
  feed(checkers, {Scene::start(0), misaligned_at(s.step(4, 1, 0b100))});
  CHECK(findings_in(checkers.context()).empty());
  CHECK(checkers.get<ptx::FaultChecker>().first_fault()->thread == 34);
}

}  // namespace
}  // namespace ptxstep::test
