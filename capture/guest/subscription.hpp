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
  /// Any call may be the one through which the program learns of a fault.
  void watch_all_calls() const;
  const WatchedFunction& function(CUpti_CallbackId id) const {
    return functions_[id < functions_.size() ? id : 0];
  }

  /// Whether calls are still reported. Anyone's cuptiFinalize ends that, and says nothing.
  static bool is_attached();
  /// Whether the driver goes by a call's arguments as the guest has left them. It does not promise
  /// to, so this is tried once.
  static bool can_change_arguments();
  /// For the calls that the two above make.
  static void on_own_call(CUpti_CallbackId id, const CUpti_CallbackData& call);

 private:
  void enable(CUpti_CallbackDomain domain, CUpti_CallbackId id) const;

  SharedLibrary cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<WatchedFunction> functions_;  ///< By CUPTI's number for each.
};

}  // namespace ptxstep
