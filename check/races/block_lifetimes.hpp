#pragma once

#include <map>

#include "check/ordering/ordering.hpp"

namespace ptxstep::ptx {

/// Checks that a block's shared memory is used only while that block is sure to be running.
class BlockLifetimes {
 public:
  BlockLifetimes(Context& context, const Ordering& ordering)
      : context_(context), ordering_(ordering) {}

  void on(const BlockStart& start) { uses_.start(start.resident).clear(); }
  void on(const MemoryAccess& event) {
    const Asynchrony kind = event.access.asynchrony;
    const bool is_bulk = kind == Asynchrony::BulkGroup || kind == Asynchrony::Signalled;
    if (event.is_shared() && (event.owner != event.step.resident || is_bulk)) {
      add_use(event);
    }
  }
  void on(const ThreadExit& exit);

 private:
  struct Use {
    ThreadStep step;
    std::uint32_t time = 0;
    std::uint64_t address = 0;
    std::uint64_t value_size = 0;
  };

  void add_use(const MemoryAccess& event);
  bool is_awaited(std::uint32_t resident, std::uint32_t agent, const Use& use) const;
  /// `why` ends a sentence about the block that owns the memory.
  void report(const Use& use, std::uint32_t owner, std::string_view why);

  Context& context_;
  const Ordering& ordering_;
  /// For each block, the last use of its memory by each block and agent that may outlast it.
  PerBlock<std::map<std::pair<std::uint32_t, std::uint32_t>, Use>> uses_;
};

}  // namespace ptxstep::ptx
