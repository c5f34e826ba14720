#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "investigate/debug/expression.hpp"

namespace ptxstep::debug {

/// A register or some memory.
struct Watched {
  const Register* source = nullptr;
  ByteRange range;  ///< Of generic addresses.
  ElementType type = ElementType::I32;
  ThreadId owner;  ///< Of a register or local memory. Shared memory is that of its block.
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

/// A time at which a stop point applied, or a search's goal was met.
struct Hit {
  StopPoint* point = nullptr;  ///< Null for the goal.
  Time time = 0;               ///< Of the instruction.
  std::uint32_t instruction = 0;
  ThreadId thread;
  ptx::LaneMask lanes = 0;  ///< All of its warp that it applied to.
  std::size_t level = 0;    ///< Of a breakpoint's site.
  std::string problem;      ///< Why the condition could not be worked out.

  // Of a watchpoint.
  bool is_write = false;
  std::uint64_t address = 0;
  Value before;
  Value after;
};

struct Query {
  std::vector<StopPoint*> points;
  ThreadId thread;  ///< Of several lanes that hit a point, this one is reported.
  /// Other threads hit nothing, and going forwards ends when this one exits.
  bool is_for_thread_alone = false;
  /// It is asked at each instruction that the thread comes to.
  std::function<bool(const ThreadView&)> goal;
  std::uint64_t times = 1;  ///< That the goal has to be met.
  bool includes_now = false;
  Time earliest = 0;  ///< Going back, nothing before this is of interest.
};

struct SearchResult {
  enum class End : std::uint8_t { Hit, Exited, Finished, Failed, Interrupted, TimedOut, NoHistory };

  End end = End::Hit;
  std::vector<Hit> hits;
  Failure failure;
};

/// What a search needs from whoever waits for it.
struct Waiter {
  std::atomic<bool>* interrupt = nullptr;
  double timeout_seconds = 0;  ///< Zero for none.
  std::function<void(std::string_view)> print;
};

/// Runs up to a breakpoint or the goal, or to just after an access that is watched.
SearchResult search_forwards(Timeline& timeline, const Query& query, const Waiter& waiter);

/// Finds the last hit before now. It leaves the timeline at any time.
SearchResult search_backwards(Timeline& timeline, const Query& query, const Waiter& waiter);

}  // namespace ptxstep::debug
