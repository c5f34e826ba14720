#pragma once

#include <optional>
#include <vector>

#include "ptx/debug/timeline.hpp"

namespace ptxstep::debug {

/// A function that a thread is in, called or inlined.
struct Frame {
  std::uint32_t instruction = 0;
  const SourcePlace* place = nullptr;  ///< Null without a line of the user's.
};

/// The outermost first.
using Stack = std::vector<Frame>;

enum class ThreadState : std::uint8_t { NotBegun, Ready, AtBarrier, AtCollective, Exited };

/// One thread as it is now. It is of no use once the timeline has moved.
class ThreadView {
 public:
  ThreadView(const Timeline& timeline, const ThreadId& id);
  /// One of the warp that is at the timeline's event.
  ThreadView(const Timeline& timeline, unsigned lane);

  const Timeline& timeline() const { return *timeline_; }
  const ThreadId& id() const { return id_; }
  ptx::ThreadPlace place() const;
  ThreadState state() const;
  /// When its block began, or zero if that is no longer known.
  Time block_start() const;

  /// The one that it runs next, or waits at. Nothing if it is not on the machine.
  std::optional<std::uint32_t> instruction() const;
  Stack stack() const;
  /// Inlined functions do not count.
  std::size_t call_depth() const { return path() != nullptr ? path()->calls.size() : 0; }

  /// Nothing if no instruction has written it. Throws InputError if the thread's block is gone.
  std::optional<std::uint64_t> read(const Register& source) const;
  /// At a generic address. Throws InputError if the thread cannot read there.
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
