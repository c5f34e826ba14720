#include "snapshot/model/stream_order.hpp"

#include <random>
#include <set>

#include "tests/support/checks.hpp"

namespace ptxstep::test {
namespace {

/// The same rules with no clocks: each party has the set of launches that it knows to have ended.
class OrderBySets {
 public:
  using Ended = std::set<std::uint64_t>;
  static constexpr std::uint64_t stream_count = 5;

  static StreamOrder::Stream stream(std::uint64_t number) {
    using enum StreamOrder::Stream::Kind;
    return {number, std::array{Legacy, Blocking, Blocking, NonBlocking, NonBlocking}.at(number)};
  }

  Ended& add_work(std::uint64_t number) {
    Ended& own = streams_.at(number);
    own.insert(host.begin(), host.end());
    for (const std::uint64_t blocking : {1U, 2U}) {
      const Ended other = streams_.at(number == 0 ? blocking : 0);
      if (number == 0 || number == blocking) {
        own.insert(other.begin(), other.end());
      }
    }
    return own;
  }

  Ended host;

 private:
  std::array<Ended, stream_count> streams_;
};

void check_random_program(std::mt19937& random) {
  StreamOrder order;
  OrderBySets sets;
  std::vector<LaunchOrder> launches;
  std::vector<std::pair<StreamOrder::Clock, OrderBySets::Ended>> events(1);
  for (int call = 0; call < 60; ++call) {
    const StreamOrder::Stream stream = OrderBySets::stream(random() % OrderBySets::stream_count);
    const auto [clock, ended] = events[random() % events.size()];
    const auto kind = random() % 6;
    if (kind == 0) {
      events.emplace_back(order.record(stream), sets.add_work(stream.number));
    } else if (kind == 1) {
      order.wait(stream, clock);
      sets.add_work(stream.number).insert(ended.begin(), ended.end());
    } else if (kind == 2) {
      order.wait_on_host(clock);
      sets.host.insert(ended.begin(), ended.end());
    } else {
      const LaunchOrder added = order.add_launch(stream, launches.size(), false);
      OrderBySets::Ended& before = sets.add_work(stream.number);
      for (const LaunchOrder& earlier : launches) {
        REQUIRE(added.may_overlap(earlier) != before.contains(earlier.position));
      }
      before.insert(added.position);
      launches.push_back(added);
    }
  }
}

}  // namespace

TEST_CASE("launches overlap exactly where no chain of waits orders them") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  for (int program = 0; program < 200; ++program) {
    check_random_program(random);
  }
}

}  // namespace ptxstep::test
