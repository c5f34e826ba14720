#include "check/polling/polling_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

TEST_CASE("polling: a hang is told by a warp's last poll, and its last writer") {
  Scene s;
  ptx::CheckerSet<ptx::PollingChecker> checkers(s.launch());
  const auto& polling = checkers.get<ptx::PollingChecker>();
  feed(checkers, {Scene::start(0), Scene::start(1), s.load(s.step(1, 0), y_address, 1)});
  CHECK(polling.last_poll(0, 0) == nullptr);
  CHECK_FALSE(polling.blocks_communicate());

  feed(checkers,
       {s.load(s.step(2, 0), x_address, 5, {.polls = true}), ptx::ThreadExit{s.step(9, 2)}});
  s.contents.at(x_address)[20] = std::byte{3};
  CHECK(polling.blocks_communicate());
  Finding hang;
  const std::string text = polling.describe(
      *polling.last_poll(0, 0), {.awaited = "4", .last_store = s.step(8, 2).of_lane(0)}, &hang);
  CHECK(contains(text, "for x[5] to be 4, but it holds 3"));
  CHECK(text.ends_with("has exited"));
  CHECK((hang.line == 2 && hang.other->line == 8));
}

}  // namespace
}  // namespace ptxstep::test
