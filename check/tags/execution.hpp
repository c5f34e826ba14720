#pragma once

#include "check/rules/rules.hpp"
#include "check/tags/tag_view.hpp"
#include "ptx/events/value_events.hpp"

namespace ptxstep::ptx {

/// One instruction, as one warp is running it.
class Execution {
 public:
  void switch_to(WarpShadow& shadow, RegisterFile its_registers) {
    warp = &shadow;
    shadows = &shadow.registers;
    registers = its_registers;
    // The thread that writes it allocates it, so that it shares no cache line with another's.
    kept_.resize(std::max<std::size_t>(kept_.size(), 1));
  }
  void begin(const Rule& of, const WarpStep& its_step) {
    rule = &of;
    step = &its_step;
    lanes = its_step.lanes;
  }

  /// Saves the sources that the instruction is about to overwrite.
  void keep_sources() {
    kept_.resize(std::max(kept_.size(), rule->results.size()));
    for (const ShadowedRegister& source : rule->sources) {
      if (source.overwritten_by) {
        const std::size_t bytes = source.width == 0
                                      ? sizeof(LaneMask)
                                      : warp_size * std::max<std::size_t>(source.width, 4);
        std::memcpy(kept_[*source.overwritten_by].data(), registers.at(source.slot), bytes);
      }
    }
  }
  /// A faster `keep_sources`, for an instruction with a single 4-byte result.
  void keep_word(Slot result) {
    std::memcpy(kept_[0].data(), registers.at(result), warp_size * sizeof(std::uint32_t));
  }

  /// The value that source `i` had before the instruction ran.
  std::uint64_t source(std::size_t i, unsigned lane) const {
    const ShadowedRegister& used = rule->sources[i];
    if (!used.overwritten_by) {
      return value_of(used, lane);
    }
    const auto& kept = kept_[*used.overwritten_by];
    if (used.width == 0) {
      return read_unaligned<LaneMask>(kept.data()) >> lane & 1U;
    }
    std::uint64_t bits = 0;
    std::memcpy(&bits, &kept[lane * std::max<std::size_t>(used.width, 4)], used.width);
    return bits;
  }
  std::uint64_t value_of(const ShadowedRegister& used, unsigned lane) const {
    return registers.get_bits(used.slot, lane, used.width);
  }
  Tag source_tag(std::size_t i, unsigned lane) const {
    return shadows->at(rule->sources[i].index, lane);
  }
  ThreadStep thread(unsigned lane) const { return step->of_lane(lane); }
  const Op& op() const { return *rule->last_op; }

  const Rule* rule = nullptr;
  const WarpStep* step = nullptr;
  RegisterFile registers;
  WarpShadow* warp = nullptr;
  LaneMask lanes = 0;  ///< The active lanes, with the guard applied.
  ShadowRegisters* shadows = nullptr;

 private:
  std::vector<std::array<std::byte, warp_size * sizeof(std::uint64_t)>> kept_;
};

}  // namespace ptxstep::ptx
