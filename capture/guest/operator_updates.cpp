#include "capture/guest/operator_updates.hpp"

#include "capture/frameworks/frameworks.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

Operator describe_recorded(const OperatorRecord& record) {
  Operator step = record.describe(process_pools());
  step.id = record.id().value();
  return step;
}

}  // namespace

void OperatorUpdates::on_ended(const std::shared_ptr<OperatorRecord>& record) {
  if (!record->id()) {
    return;
  }
  Operator step = describe_recorded(*record);
  link_.tell({{"op", "operator"}, {"operator", step}});
  if (record->place().backward_call != nullptr) {
    const std::lock_guard lock(mutex_);
    backward_operators_.push_back({record, std::move(step)});
  }
}

void OperatorUpdates::on_gradients_named() {
  std::unique_lock lock(mutex_);
  const std::vector<Sent> operators = std::exchange(backward_operators_, {});
  lock.unlock();
  for (const Sent& sent : operators) {
    if (const Operator step = describe_recorded(*sent.record); step != sent.step) {
      link_.tell({{"op", "operator"}, {"operator", step}});
    }
  }
}

}  // namespace ptxstep
