#pragma once

#include <optional>
#include <vector>

#include "ptx/debug/timeline.hpp"

namespace ptxstep::debug {

/// A function that a thread is in, called or inlined.
struct Frame {
  std::uint32_t instruction = 0;
  const SourcePlace* place = nullptr;  ///< Null if no line of the user's source is known.
};

/// The outermost frame comes first.
using Stack = std::vector<Frame>;

enum class ThreadState : std::uint8_t { NotBegun, Ready, AtBarrier, AtCollective, Exited };

/// The current state of one thread. The view is invalid once the timeline has moved.
class ThreadView {
 public:
  ThreadView(const Timeline& timeline, const ThreadId& id);
  /// Views one lane of the warp that the timeline is paused at.
  ThreadView(const Timeline& timeline, unsigned lane);

  const Timeline& timeline() const { return *timeline_; }
  const ThreadId& id() const { return id_; }
  ptx::ThreadPlace place() const;
  ThreadState state() const;
  /// The time when the thread's block began, or zero if that is no longer known.
  Time block_start() const;

  /// The instruction that the thread runs next or waits at. Empty if the thread is not resident.
  std::optional<std::uint32_t> instruction() const;
  Stack stack() const;
  /// Inlined functions do not count.
  std::size_t call_depth() const { return path() != nullptr ? path()->calls.size() : 0; }

  /// Empty if the register was never written. Throws InputError if the block is not resident.
  std::optional<std::uint64_t> read(const Register& source) const;
  /// Reads memory at a generic address. Throws InputError if the thread cannot read there.
  void read(std::uint64_t address, MutableByteSpan out) const;
  /// The generic address of a variable in its function's frame.
  std::uint64_t address_of(const ptx::VariableUse& local) const;

 private:
  const ptx::Path* path() const;
  ptx::Warp& warp() const;

  const Timeline* timeline_;
  ThreadId id_;
  ptx::Warp* warp_ = nullptr;
};

}  // namespace ptxstep::debug
