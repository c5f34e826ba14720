#include "check/registers/register_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

TEST_CASE("registers: setmaxnreg must go the way that it says") {
  Scene s;
  const auto going_to = [&](std::uint32_t wanted, bool raises) {
    return findings_of<ptx::RegisterChecker>(
        s, {ptx::RegisterRequest{s.step(1, 0, ptx::all_lanes), 128, wanted, raises}});
  };
  CHECK(going_to(232, true).empty());
  CHECK(going_to(40, false).empty());
  CHECK(going_to(128, false).empty());
  the_finding(going_to(40, true), "inc would lower the warp's registers from 128 to 40");
  the_finding(going_to(232, false), "dec would raise");
}

TEST_CASE("registers: a warpgroup's warps must all ask for the same count") {
  Scene s;
  const ptx::RegisterRequest first{s.step(1, 0, ptx::all_lanes), 128, 40};
  const ptx::RegisterRequest second{s.step(2, 1, ptx::all_lanes), 128, 40};
  const ptx::LaunchEnd end{.has_completed = true};
  CHECK(findings_of<ptx::RegisterChecker>(s, {first, second, end}).empty());
  the_finding(findings_of<ptx::RegisterChecker>(s, {first, end}), "only 1 of 2 asked for 40");
  // A fault may have stopped the other warp on its way.
  CHECK(findings_of<ptx::RegisterChecker>(s, {first, ptx::LaunchEnd{}}).empty());
}

}  // namespace
}  // namespace ptxstep::test
