#pragma once

#include "capture/frameworks/common/operator_record.hpp"
#include "capture/guest/supervisor_link.hpp"

namespace ptxstep {

/// A launch is recorded while its operator runs. This tells the supervisor the rest when it is
/// known: the outputs, and later which of them became gradients. Safe from any thread.
class OperatorUpdates {
 public:
  explicit OperatorUpdates(SupervisorLink& link) : link_(link) {}

  void on_ended(const std::shared_ptr<OperatorRecord>& record);
  void on_gradients_named();

 private:
  struct Sent {
    std::shared_ptr<OperatorRecord> record;
    Operator step;
  };

  SupervisorLink& link_;
  std::mutex mutex_;
  std::vector<Sent> backward_operators_;
};

}  // namespace ptxstep
