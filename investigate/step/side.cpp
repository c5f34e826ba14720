#include "investigate/step/side.hpp"

namespace ptxstep {

bool is_same_result(const Outcome& a, const Outcome& b) {
  if (a.fault || b.fault) {
    return a.fault && b.fault && a.fault->kind == b.fault->kind;
  }
  return a.changed == b.changed;
}

bool repeats_itself(const Side& side) {
  constexpr int further_runs = 3;
  // A launch that faults is not repeated, because each run would need a new process.
  const bool may_vary = side.device && side.info.kind == "gpu" && !side.outcome.fault;
  for (int run = 0; may_vary && run < further_runs; ++run) {
    if (!is_same_result(side.device->run(side.launch), side.outcome)) {
      return false;
    }
  }
  return true;
}

}  // namespace ptxstep
