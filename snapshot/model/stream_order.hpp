#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// Works out, from the calls that the host makes, which launches may run at the same time.
class StreamOrder {
 public:
  /// A vector clock: for each stream, the position below which its launches have ended.
  using Clock = std::map<std::uint64_t, std::uint64_t>;

  struct Stream {
    /// The legacy stream waits for the blocking ones, and they wait for it.
    enum class Kind : std::uint8_t { NonBlocking, Blocking, Legacy };

    std::uint64_t number = 0;
    Kind kind = Kind::NonBlocking;
  };

  /// Positions must increase from call to call.
  LaunchOrder add_launch(const Stream& stream, std::uint64_t position, bool is_programmatic);
  /// What an event that is recorded now stands for.
  Clock record(const Stream& stream);
  /// The same, where no event is really put between the stream's launches.
  const Clock& clock_after_launch(const Stream& stream) const;
  void wait(const Stream& stream, const Clock& event);
  void wait_on_host(const Clock& event);
  void wait_on_host_for_all() { busy_.clear(); }

 private:
  struct Queue {
    Stream::Kind kind = Stream::Kind::NonBlocking;
    Clock clock;
    /// The positions of the launches that the host has not seen end.
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    bool ends_with_launch = false;
  };

  Queue& add_work(const Stream& stream);

  std::map<std::uint64_t, Queue> busy_;
};

}  // namespace ptxstep
