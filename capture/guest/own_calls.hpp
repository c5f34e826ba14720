#pragma once

// Helpers for making ptxstep's own driver calls inside the captured program.

#include <cerrno>
#include <chrono>
#include <thread>

#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Set on threads whose driver calls are ptxstep's own, which the driver reports like any other.
inline bool& is_own_driver_call() {
  static thread_local bool is_own = false;
  return is_own;
}

/// While this exists, the thread's driver calls count as the guest's. It restores errno afterwards.
class InsideGuest {
 public:
  InsideGuest() = default;
  InsideGuest(const InsideGuest&) = delete;
  InsideGuest& operator=(const InsideGuest&) = delete;
  ~InsideGuest() {
    is_own_driver_call() = was_inside_;
    errno = saved_errno_;
  }

 private:
  int saved_errno_ = errno;
  bool was_inside_ = std::exchange(is_own_driver_call(), true);
};

/// Keeps this thread's calls from invalidating a stream capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Makes a context current, if it is not.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) {
    CUcontext current = nullptr;
    driver().cuCtxGetCurrent.attempt(&current);
    if (context != current) {
      driver().cuCtxPushCurrent(context);
      has_pushed_ = true;
    }
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (CUcontext popped = nullptr; has_pushed_) {
      driver().cuCtxPopCurrent.attempt(&popped);
    }
  }

 private:
  bool has_pushed_ = false;
};

/// Whether work for the stream would become a graph node, or be refused because of stream capture.
inline bool is_being_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().cuStreamIsCapturing.attempt(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

using GuestClock = std::chrono::steady_clock;

inline double seconds_since(GuestClock::time_point start) {
  return std::chrono::duration<double>(GuestClock::now() - start).count();
}

/// Polls `is_done` for up to `seconds`, and returns whether it became true. The guest never blocks
/// on the GPU, which may be waiting for this very thread.
template <typename IsDone>
bool poll_for(double seconds, const IsDone& is_done) {
  const GuestClock::time_point start = GuestClock::now();
  while (!is_done()) {
    const double waited = seconds_since(start);
    if (waited > seconds) {
      return false;
    }
    if (waited < 0.002) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  return true;
}

}  // namespace ptxstep
