#pragma once

#include <vector>

#include <cupti.h>

#include "base/shared_library.hpp"
#include "capture/guest/hooks.hpp"

namespace ptxstep {

/// The guest's subscription to CUPTI, through which it sees the program's calls to the driver.
class Subscription {
 public:
  /// Nothing is reported until calls are watched. Throws SystemError.
  explicit Subscription(CUpti_CallbackFunc callback);

  /// Such as "CUPTI 13".
  std::string toolkit() const;

  bool is_as_new_as_driver() const;

  void watch_hooked_calls() const;
  /// Watches unhooked calls too, since any call may be the one that reports a fault to the program.
  void watch_all_calls() const;
  const WatchedFunction& function(CUpti_CallbackId id) const {
    return functions_[id < functions_.size() ? id : 0];
  }

  /// Whether calls are still reported. Any call of cuptiFinalize silently stops the reports.
  static bool is_attached();
  /// Whether the driver honours the guest's changes to a call's arguments. That is not guaranteed,
  /// so it is tested once.
  static bool can_change_arguments();
  /// Handles the probe calls that `is_attached` and `can_change_arguments` make.
  static void on_own_call(CUpti_CallbackId id, const CUpti_CallbackData& call);

 private:
  void enable(CUpti_CallbackDomain domain, CUpti_CallbackId id) const;

  SharedLibrary cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<WatchedFunction> functions_;  ///< Indexed by CUPTI's callback id.
};

}  // namespace ptxstep
