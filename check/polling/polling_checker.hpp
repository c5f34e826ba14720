#pragma once

#include "check/core/context.hpp"

namespace ptxstep::ptx {

/// What the kernel's code and the other checkers reveal about a poll.
struct PollFacts {
  bool is_of_mbarrier = false;
  Type type = Type::B32;
  std::optional<std::string> awaited;  ///< Such as "1", or "a value past 3".
  std::optional<ThreadStep> last_store;
};

/// Remembers what each warp last polled, so that a hang's report can say who waits for what.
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

  /// Whether any warp has polled global memory, in which case another schedule may find more.
  bool blocks_communicate() const { return blocks_communicate_; }
  /// Returns null if the warp has not polled, or if the polled memory has been freed.
  const MemoryAccess* last_poll(std::uint32_t resident, std::uint32_t warp) const;
  /// Describes the polled location, its value, the failing test and its last writer. If `hang` is
  /// not null, its location is set to the poll's.
  std::string describe(const MemoryAccess& poll, const PollFacts& facts, Finding* hang) const;

 private:
  void remember(const MemoryAccess& event);

  Context& context_;
  PerBlock<std::vector<std::unique_ptr<MemoryAccess>>> last_polls_;
  bool blocks_communicate_ = false;
};

}  // namespace ptxstep::ptx
