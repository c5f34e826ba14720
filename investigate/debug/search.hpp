#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "investigate/debug/expression.hpp"

namespace ptxstep::debug {

/// The register or memory range that a watchpoint watches.
struct Watched {
  const Register* source = nullptr;
  ByteRange range;  ///< In generic addresses.
  ElementType type = ElementType::I32;
  ThreadId owner;  ///< The thread (for shared memory, the block) that owns what is watched.
};

/// A breakpoint or a watchpoint.
struct StopPoint {
  enum class Kind : std::uint8_t { Break, Change, Read, Access, Write };

  Kind kind = Kind::Break;
  std::uint64_t number = 0;
  std::string what;
  std::vector<BreakSite> sites;
  bool is_on_ptx = false;
  Watched watched;

  std::string condition_text;
  Expression condition;
  std::optional<Dim3> block;
  std::optional<std::uint32_t> thread;
  std::vector<std::string> commands;
  bool is_enabled = true;
  bool is_temporary = false;
  std::uint64_t hits = 0;
  std::uint64_t hits_to_ignore = 0;
};

/// A moment at which a breakpoint or watchpoint triggered, or a search's goal was met.
struct Hit {
  StopPoint* point = nullptr;  ///< Null for the goal.
  Time time = 0;               ///< When the instruction runs.
  std::uint32_t instruction = 0;
  ThreadId thread;
  ptx::LaneMask lanes = 0;  ///< All lanes of the warp that triggered the point.
  std::size_t level = 0;    ///< The inlining level of the breakpoint's site.
  std::string problem;      ///< Why the condition could not be evaluated.

  // These are set only for a watchpoint.
  bool is_write = false;
  std::uint64_t address = 0;
  Value before;
  Value after;
};

struct Query {
  std::vector<StopPoint*> points;
  ThreadId thread;  ///< If several lanes hit a point, this thread is preferred in the report.
  /// Ignores the hits of other threads, and ends a forward search when `thread` exits.
  bool is_for_thread_alone = false;
  /// Called at each instruction that `thread` reaches. Returns whether the goal is met.
  std::function<bool(const ThreadView&)> goal;
  std::uint64_t times = 1;  ///< How many times the goal must be met.
  bool includes_now = false;
  Time earliest = 0;  ///< A backward search need not look before this time.
};

struct SearchResult {
  enum class End : std::uint8_t { Hit, Exited, Finished, Failed, Interrupted, TimedOut, NoHistory };

  End end = End::Hit;
  std::vector<Hit> hits;
  Failure failure;
};

/// How the caller interrupts a search, limits its time and receives the kernel's output.
struct Waiter {
  std::atomic<bool>* interrupt = nullptr;
  double timeout_seconds = 0;  ///< Zero for none.
  std::function<void(std::string_view)> print;
};

/// Runs up to a breakpoint or the goal, or to just after a watched access.
SearchResult search_forwards(Timeline& timeline, const Query& query, const Waiter& waiter);

/// Finds the last hit before the current time. Leaves the timeline at an unspecified time.
SearchResult search_backwards(Timeline& timeline, const Query& query, const Waiter& waiter);

}  // namespace ptxstep::debug
