#pragma once

#include <map>
#include <set>

#include "check/rules/rules.hpp"
#include "ptx/exec/machine/observer.hpp"

namespace ptxstep::ptx {

/// For some loads, the threads that never use what they load. PTX gives a load that races some
/// value, so the race does not matter to them.
class UnusedLoads {
 public:
  /// The load's Pc, an element of its vector, a block and a warp.
  using Key = std::tuple<Pc, unsigned, std::uint32_t, std::uint32_t>;

  std::set<Pc> examined;
  std::map<Key, LaneMask> lanes;

  /// For CheckedLaunch::unused_lanes. It refers to this object.
  std::function<LaneMask(const WarpStep&, unsigned)> as_function() const;
};

/// Observes a run, and follows the values of some loads from register to register. A value counts
/// as used once it reaches anything but arithmetic.
class LoadTracer final : public Observer {
 public:
  static constexpr std::size_t max_loads = 64;

  /// One element of a vector load, or the whole of any other.
  struct Load {
    Pc pc = 0;
    unsigned element = 0;
  };

  LoadTracer(const Rules& rules, std::vector<Load> loads)
      : rules_(rules), loads_(std::move(loads)) {}

  void start_block(BlockState& block) override;
  void execute(std::span<const Op> ops, Warp& warp, LaneMask lanes) override;
  void reach(const Op& op, Warp& warp, LaneMask lanes) override;

  /// Returns whether there was anything to add.
  bool add_to(UnusedLoads& unused) const;

 private:
  /// For each lane, a bit for each of `loads_`.
  using LoadBits = std::array<std::uint64_t, warp_size>;
  struct WarpTrace {
    std::map<std::uint32_t, LoadBits> registers;  ///< Those that have ever held a traced value.
    LoadBits loaded{};
    LoadBits used{};
  };

  /// The bits of the traced loads that give the instruction's result of that index.
  std::uint64_t loads_into(const Rule& rule, std::size_t result) const;
  WarpTrace& trace_of(const Warp& warp);
  static void gather(const WarpTrace& trace, std::span<const ShadowedRegister> registers,
                     LaneMask lanes, LoadBits& bits);

  const Rules& rules_;
  std::vector<Load> loads_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, WarpTrace> traces_;  ///< By block and warp.
  std::map<const BlockState*, std::uint32_t> last_blocks_;
};

}  // namespace ptxstep::ptx
