#include "check/barriers/barrier_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

std::vector<Finding> misuses_in(const Scene& scene, const std::vector<Event>& events) {
  return findings_of<ptx::BarrierChecker>(scene, events);
}

TEST_CASE("barriers: a block's warps must come to the same __syncthreads") {
  Scene s;
  const auto arriving_at = [&](ptx::Pc second, std::uint32_t number) {
    return misuses_in(s, {ptx::BarrierArrival{s.step(1, 0, ptx::all_lanes), number},
                          ptx::BarrierArrival{s.step(second, 1, ptx::all_lanes), number}});
  };
  CHECK(arriving_at(1, 0).empty());
  CHECK(the_finding(arriving_at(2, 0), "the same __syncthreads").other->line == 1);
  // A named barrier may join a producer's code to a consumer's.
  CHECK(arriving_at(2, 1).empty());
}

TEST_CASE("barriers: those who meet must expect the same number of threads") {
  Scene s;
  const auto expecting = [&](std::uint32_t threads) {
    return misuses_in(s, {ptx::BarrierArrival{s.step(1, 0, ptx::all_lanes), 1, 0},
                          ptx::BarrierArrival{s.step(1, 1, ptx::all_lanes), 1, threads}});
  };
  CHECK(expecting(64).empty());
  the_finding(expecting(32), "different numbers of threads");
}

TEST_CASE("barriers: a lane must be in its own mask") {
  Scene s;
  ptx::CollectiveArrival arrival{s.step(1, 0, 0b011), {}};
  arrival.masks.fill(0b011);
  CHECK(misuses_in(s, {arrival}).empty());
  arrival.step.lanes = 0b111;
  the_finding(misuses_in(s, {arrival}), "lane 2 runs op with the mask 0x00000003");
}

TEST_CASE("barriers: a thread may exit early, but not skip a barrier") {
  Scene s;
  const auto after_an_access_at = [&](ptx::Pc pc) {
    return misuses_in(
        s, {s.store(s.step(pc, 1, ptx::all_lanes), x_address, 0),
            ptx::ThreadExit{s.step(9, 1, ptx::all_lanes)},
            ptx::BarrierArrival{s.step(5, 0, ptx::all_lanes)},
            ptx::BarrierRelease{.waiting_warps = 1}, s.store(s.step(7, 0), x_address, 1)});
  };
  CHECK(after_an_access_at(2).empty());
  CHECK(the_finding(after_an_access_at(7), "thread (32,0,0) skips it").line == 5);
}

}  // namespace
}  // namespace ptxstep::test
