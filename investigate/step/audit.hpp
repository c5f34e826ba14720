#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// Holds every step of a side against its PTX. The CPU works each out from the operands that the
/// side itself had, and so adopts the side's value at every difference.
class Audit {
 public:
  explicit Audit(Pairing& sides) : sides_(sides) {}

  /// For threads that both sides have traced. Returns the first step that nothing allows.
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
