#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// What a poll's own code and the other checkers know of it.
struct PollFacts {
  bool is_of_mbarrier = false;
  Type type = Type::B32;
  std::optional<std::string> awaited;  ///< Such as "1", or "a value past 3".
  std::optional<ThreadStep> last_store;
};

/// Remembers what each warp last polled, so that a hang can say who waits for what.
class PollingChecker {
 public:
  explicit PollingChecker(Context& context) : context_(context) {}

  void on(const BlockStart& start) {
    auto& polls = last_polls_.start(start.resident);
    polls.clear();
    polls.resize(warp_count_of(start));
  }
  void on(const MemoryAccess& event) {
    if (event.semantics.polls && (event.is_global() || event.is_shared())) {
      remember(event);
    }
  }

  /// Whether any has polled global memory, so that another schedule may find more.
  bool blocks_communicate() const { return blocks_communicate_; }
  /// Null if it has made none, or if that memory has been freed.
  const MemoryAccess* last_poll(std::uint32_t resident, std::uint32_t warp) const;
  /// The place, what it holds, the test that fails, and who last wrote it. It moves `hang`, if
  /// there is one, to the poll.
  std::string describe(const MemoryAccess& poll, const PollFacts& facts, Finding* hang) const;

 private:
  void remember(const MemoryAccess& event);

  Context& context_;
  PerBlock<std::vector<std::unique_ptr<MemoryAccess>>> last_polls_;
  bool blocks_communicate_ = false;
};

}  // namespace ptxstep::ptx
