#include "snapshot/model/stream_order.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

void join_clocks(StreamOrder::Clock& clock, const StreamOrder::Clock& other) {
  for (const auto& [stream, position] : other) {
    clock[stream] = std::max(clock[stream], position);
  }
}

std::uint64_t ended_in(const StreamOrder::Clock& clock, std::uint64_t stream) {
  const auto found = clock.find(stream);
  return found == clock.end() ? 0 : found->second;
}

}  // namespace

StreamOrder::Queue& StreamOrder::add_work(const Stream& stream) {
  using enum Stream::Kind;
  Queue& queue = busy_[stream.number];
  queue.kind = stream.kind;
  queue.ends_with_launch = false;
  for (const auto& [number, other] : busy_) {
    if (number != stream.number && queue.kind != NonBlocking && other.kind != NonBlocking &&
        (queue.kind == Legacy || other.kind == Legacy)) {
      join_clocks(queue.clock, other.clock);
    }
  }
  return queue;
}

LaunchOrder StreamOrder::add_launch(const Stream& stream, std::uint64_t position,
                                    bool is_programmatic) {
  const bool follows_launch = busy_[stream.number].ends_with_launch;
  Queue& queue = add_work(stream);
  LaunchOrder order{.stream = stream.number, .position = position};
  if (is_programmatic && follows_launch && queue.begin < queue.end) {
    order.primary = queue.end - 1;
  }
  for (const auto& [number, other] : busy_) {
    const std::uint64_t first = std::max(other.begin, ended_in(queue.clock, number));
    if (number != stream.number && first < other.end) {
      order.overlaps[number] = first;
    }
  }
  queue.begin = queue.begin < queue.end ? queue.begin : position;
  queue.end = queue.clock[stream.number] = position + 1;
  queue.ends_with_launch = true;
  return order;
}

StreamOrder::Clock StreamOrder::record(const Stream& stream) { return add_work(stream).clock; }

const StreamOrder::Clock& StreamOrder::clock_after_launch(const Stream& stream) const {
  return busy_.at(stream.number).clock;
}

void StreamOrder::wait(const Stream& stream, const Clock& event) {
  join_clocks(add_work(stream).clock, event);
}

void StreamOrder::wait_on_host(const Clock& event) {
  for (auto& [number, queue] : busy_) {
    queue.begin = std::max(queue.begin, ended_in(event, number));
  }
  // A program may make a stream for each task, so forget what no longer matters.
  const auto is_over = [&](const Clock::value_type& entry) {
    const auto found = busy_.find(entry.first);
    return found == busy_.end() || found->second.begin >= entry.second;
  };
  for (auto& [number, queue] : busy_) {
    std::erase_if(queue.clock, is_over);
  }
  std::erase_if(busy_, [](const auto& entry) { return entry.second.clock.empty(); });
}

}  // namespace ptxstep
