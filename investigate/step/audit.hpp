#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// Checks every step of a side against its PTX. The CPU recomputes each step from the operands that
/// the side recorded, so one difference does not spread to later steps.
class Audit {
 public:
  explicit Audit(Pairing& sides) : sides_(sides) {}

  /// Returns the first unexplained step. Both sides must have traced the threads.
  std::optional<Divergence> check(ThreadRange threads);

  /// The allowed differences, a line for each instruction.
  std::vector<std::string> explained() const;
  /// The differences that could not be judged.
  std::vector<std::string> unjudged() const;

 private:
  std::optional<Divergence> check_event(Timeline& side, EventRef at);
  std::optional<Divergence> check_load(Timeline& side, EventRef at);
  Divergence with_both_sides(const Timeline& side, Divergence divergence) const;
  std::optional<ValueRef> differing_counterpart(const Timeline& side, EventRef at) const;
  std::vector<std::string> tally_lines(bool allowed) const;

  Pairing& sides_;
  std::map<std::pair<DivergenceClass, const ptx::TraceSite*>, std::uint64_t> counts_;
  std::uint64_t cut_short_ = 0;
};

}  // namespace ptxstep
