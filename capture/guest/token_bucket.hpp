#pragma once

#include <algorithm>

#include "capture/guest/own_calls.hpp"

namespace ptxstep {

/// A token bucket for work that is useful but slow. A short program gets all of the work, and a
/// long one is held to a steady rate.
class TokenBucket {
 public:
  /// Tokens accrue at `per_second` up to `max_saved`, which may be less than `at_first`.
  TokenBucket(double at_first, double per_second, double max_saved)
      : left_(at_first), per_second_(per_second), max_saved_(max_saved) {}

  double left() {
    const GuestClock::time_point now = GuestClock::now();
    const double earned = per_second_ * std::chrono::duration<double>(now - updated_).count();
    updated_ = now;
    left_ = std::max(left_, std::min(left_ + earned, max_saved_));
    return left_;
  }

  /// Unavoidable work is charged too, so the balance may go negative, down to `-max_saved`.
  void spend(double amount) { left_ = std::max(left_ - amount, -max_saved_); }

  bool take_one() {
    const bool has_one = left() >= 1;
    spend(has_one ? 1 : 0);
    return has_one;
  }

 private:
  double left_;
  double per_second_;
  double max_saved_;
  GuestClock::time_point updated_ = GuestClock::now();
};

}  // namespace ptxstep
