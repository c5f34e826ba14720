#include "check/races/lock_checker.hpp"
#include "tests/check/events.hpp"

namespace ptxstep::test {
namespace {

TEST_CASE("locks: two threads must not take one lock by the same volatile store") {
  Scene s;
  const ptx::AccessSemantics taking{.is_strong = true, .takes_lock = true};
  const auto taken_again = [&](ptx::Pc pc, std::uint32_t warp, std::uint64_t buffer) {
    return findings_of<ptx::LockChecker>(s, {s.store(s.step(1, 0), buffer, 3, taking),
                                             s.store(s.step(pc, warp), buffer, 3, taking)});
  };
  the_finding(taken_again(1, 2, x_address), "takes the lock x[3]");
  the_finding(taken_again(1, 1, 0), "takes the lock tile");
  // The same thread, the other side of a handshake, and another block's shared memory.
  CHECK(taken_again(1, 0, x_address).empty());
  CHECK(taken_again(2, 2, x_address).empty());
  CHECK(taken_again(1, 2, 0).empty());
}

}  // namespace
}  // namespace ptxstep::test
