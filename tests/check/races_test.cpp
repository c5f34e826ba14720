#include "check/races/race_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

constexpr std::uint64_t tile = 0;
constexpr ptx::AccessSemantics strong{.is_strong = true};

std::vector<Finding> races_in(const Scene& scene, const std::vector<Event>& events) {
  return findings_of<ptx::RaceChecker>(scene, events);
}

TEST_CASE("races: a read races with another warp's write, unless a barrier comes between") {
  Scene s;
  const Finding race =
      the_finding(races_in(s, {s.store(s.step(1, 0), tile, 3), s.load(s.step(2, 1), tile, 3)}),
                  "this read of tile[3] races with the write by thread (0,0,0)");
  CHECK((race.line == 2 && race.other->line == 1));
  CHECK(races_in(s, {s.store(s.step(1, 0), tile, 3), s.load(s.step(2, 1), tile, 4)}).empty());
  CHECK(races_in(s,
                 {s.store(s.step(1, 0), tile, 3), ptx::BarrierArrival{s.step(2, 0, ptx::all_lanes)},
                  ptx::BarrierArrival{s.step(2, 1, ptx::all_lanes)},
                  ptx::BarrierRelease{.waiting_warps = 3}, s.load(s.step(3, 1), tile, 3)})
            .empty());
}

TEST_CASE("races: a write races with an earlier read") {
  Scene s;
  the_finding(races_in(s, {s.load(s.step(1, 0), tile, 3), s.store(s.step(2, 1), tile, 3)}),
              "this write of tile[3] races with the read");
}

TEST_CASE("races: a read that others have pushed aside is kept when accesses get narrower") {
  Scene s;
  const ptx::MemoryAccess first = s.load(s.step(1, 2), x_address, 0);
  const ptx::MemoryAccess second = s.load(s.step(2, 3), x_address, 0);
  const ptx::MemoryAccess third = s.load(s.step(3, 0), x_address, 0);
  // The writer follows the second read, by a flag, and the third, which is its own.
  const ptx::Fence fence{s.step(4, 3)};
  const ptx::MemoryAccess raise = s.store(s.step(5, 3), y_address, 0, strong);
  const ptx::MemoryAccess see = s.load(s.step(6, 0), y_address, 0, strong);
  ptx::MemoryAccess byte = s.store(s.step(7, 0), x_address, 0);
  byte.length = byte.range.end = byte.access.size = 1;
  for (const std::vector<Event>& events :
       {std::vector<Event>{first, second, third, fence, raise, see, byte},
        std::vector<Event>{second, first, third, fence, raise, see, byte}}) {
    CHECK(the_finding(races_in(s, events), "races with the read").other->line == 1);
  }
}

TEST_CASE("races: blocks have shared memory of their own") {
  Scene s;
  CHECK(races_in(s, {s.store(s.step(1, 0), tile, 3), s.load(s.step(2, 2), tile, 3)}).empty());
}

TEST_CASE("races: a warp barrier orders only the lanes that take part") {
  Scene s;
  const auto with_sync_of = [&](ptx::LaneMask lanes) {
    return races_in(s, {s.store(s.step(1, 0, 0b001), tile, 0), ptx::WarpSync{s.step(2, 0, lanes)},
                        s.load(s.step(3, 0, 0b010), tile, 0)});
  };
  CHECK(with_sync_of(0b011).empty());
  the_finding(with_sync_of(0b110), "no __syncwarp");
}

TEST_CASE("races: a flag hands data to another block only after a fence that reaches it") {
  Scene s;
  const auto with_fence = [&](ptx::MemoryScope scope) {
    return races_in(
        s, {s.store(s.step(1, 0), x_address, 0), ptx::Fence{s.step(2, 0), scope},
            s.store(s.step(3, 0), y_address, 0, strong), s.load(s.step(4, 2), y_address, 0, strong),
            s.load(s.step(5, 2), x_address, 0)});
  };
  CHECK(with_fence(ptx::MemoryScope::Gpu).empty());
  CHECK(the_finding(with_fence(ptx::MemoryScope::Cta), "of block (0,0,0)").buffer == "x");
}

TEST_CASE("races: two stores race only if the second changes the value") {
  Scene s;
  ptx::CheckerSet<ptx::RaceChecker> checkers(s.launch());
  feed(checkers, {Scene::start(0), s.store(s.step(1, 0), x_address, 0), ptx::InstructionEnd{},
                  s.store(s.step(2, 1), x_address, 0), ptx::InstructionEnd{}});
  CHECK(findings_in(checkers.context()).empty());
  feed(checkers, {s.store(s.step(3, 0, 2), x_address, 0)});
  s.contents.at(x_address)[0] = std::byte{1};
  feed(checkers, {ptx::InstructionEnd{}});
  the_finding(findings_in(checkers.context()), "this write of x[0] races with the write");
}

TEST_CASE("races: an asynchronous copy must be waited for") {
  Scene s;
  const auto with_pending = [&](std::uint32_t max_pending) {
    ptx::MemoryAccess copy = s.store(s.step(1, 0), tile, 0);
    copy.access.asynchrony = ptx::Asynchrony::Copy;
    return races_in(s, {copy, ptx::AsyncCommit{s.step(2, 0)},
                        ptx::AsyncWait{s.step(3, 0), ptx::Asynchrony::Copy, max_pending},
                        s.load(s.step(4, 0), tile, 0)});
  };
  CHECK(with_pending(0).empty());
  the_finding(with_pending(1), "nothing waited for that to finish");
}

TEST_CASE("races: a phased barrier orders its own arrivals") {
  Scene s;
  const auto waiting_on = [&](ptx::PhasedBarrierId barrier) {
    return races_in(
        s, {s.store(s.step(1, 0), tile, 0), ptx::PhaseArrival{s.step(2, 0), 7}, ptx::PhaseEnd{7},
            ptx::PhaseWait{s.step(3, 1), barrier}, s.load(s.step(4, 1), tile, 0)});
  };
  CHECK(waiting_on(7).empty());
  the_finding(waiting_on(8), "no barrier or fence");
}

TEST_CASE("races: the async proxy sees a store only after a fence for that proxy") {
  Scene s;
  const auto with_fence = [&](ptx::Proxy proxy) {
    const ptx::MemoryAccess store = s.store(s.step(1, 0), tile, 0);
    const ptx::ProxyFence fence{s.step(2, 0), proxy};
    ptx::MemoryAccess copy = s.load(s.step(3, 0), tile, 0, {.proxy = ptx::Proxy::Async});
    copy.access.asynchrony = ptx::Asynchrony::BulkGroup;
    return races_in(s, {store, fence, copy});
  };
  CHECK(with_fence(ptx::Proxy::Async).empty());
  the_finding(with_fence(ptx::Proxy::Alias), "no fence.proxy.async");
}

TEST_CASE("races: a buffer whose reads were dropped cannot be judged once it is written") {
  Scene s;
  ptx::CheckedLaunch launch = s.launch();
  launch.buffers_that_keep_reads.clear();
  ptx::CheckerSet<ptx::RaceChecker> checkers(launch);
  feed(checkers, {Scene::start(0), s.load(s.step(1, 0), x_address, 0)});
  CHECK_THROWS_AS(checkers.on(s.store(s.step(2, 1), x_address, 0)), ptx::ReadsWereNeeded);
}

}  // namespace
}  // namespace ptxstep::test
