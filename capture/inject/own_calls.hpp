#pragma once

// The state in which ptxstep makes its own calls to the driver, inside someone else's program.

#include "harness/gpu/driver.hpp"

namespace ptxstep {

/// Set on threads whose driver calls are ptxstep's own, which the driver reports like any other.
inline bool& is_own_driver_call() {
  static thread_local bool is_own = false;
  return is_own;
}

/// Keeps this thread's calls from spoiling a graph capture that is under way.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode.attempt(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Makes a stream's context current.
class CallScope {
 public:
  explicit CallScope(CUstream stream) {
    CUcontext current = nullptr;
    driver().cuCtxGetCurrent(&current);
    driver().cuStreamGetCtx(stream, &context_);
    if (context_ != current) {
      driver().cuCtxPushCurrent(context_);
      has_pushed_ = true;
    }
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() {
    if (has_pushed_) {
      driver().cuCtxPopCurrent.attempt(&context_);
    }
  }

  CUcontext context() const { return context_; }

 private:
  RelaxedCapture relaxed_;
  CUcontext context_ = nullptr;
  bool has_pushed_ = false;
};

}  // namespace ptxstep
