#pragma once

#include "check/bounds/bounds.hpp"
#include "check/data_flow/probe.hpp"
#include "check/non_finite/non_finite.hpp"
#include "check/unwritten/unwritten.hpp"

namespace ptxstep::ptx {

/// Propagates tags from each instruction's sources to its results, through registers and memory. It
/// drives the three checks that need a value's origin: bounds, unwritten reads and NaNs.
class DataFlowChecker {
 public:
  explicit DataFlowChecker(Context& context);

  void on(const BlockStart& start);
  void on(const GuardTest& test);
  void on(const ControlTransfer& transfer);
  void on(const CollectiveStart& start) { collective_ = start; }
  [[gnu::always_inline]] void on(const InstructionStart& start) {
    if (start.registers.at(0) != execution_.registers.at(0)) {
      execution_.switch_to(shadow_of(start.step), start.registers);
    }
    execution_.begin(instruction_rules_[start.instruction], start.step);
    // A partial instruction has no result yet, and an integer's shortcut leaves nothing to finish.
    shortcut_ = start.is_partial ? Shortcut::Kind::Integer : execution_.rule->shortcut.kind;
    if (!start.is_partial && !try_shortcut(execution_.rule->shortcut)) {
      shortcut_ = Shortcut::Kind::None;
      before(execution_);
    }
  }
  void on(const MemoryAccess& event);
  void on(const FaultyAccess& event);
  void on(const ByteCopy& copy) { copies_.push_back(copy); }
  [[gnu::always_inline]] void on(const InstructionEnd& /*end*/) {
    if (shortcut_ == Shortcut::Kind::Integer) {
      return;
    }
    const Shortcut& shortcut = execution_.rule->shortcut;
    if (shortcut_ == Shortcut::Kind::Load && staged_.empty()) {
      execution_.shadows->clear(shortcut.result, execution_.lanes);
    } else if (shortcut_ != Shortcut::Kind::Float32 ||
               may_hold_non_finite_f32(execution_.registers.at(shortcut.result_slot))) {
      end_instruction();
    }
  }
  void on(const StackTruncation& truncation);
  void on(const StackCopy& copy);
  void on(const RegisterRestore& restore);
  void on(const LaunchEnd& end);

  Bounds& bounds() { return bounds_; }
  UnwrittenReads& unwritten() { return unwritten_; }
  std::vector<ByteRange> still_unwritten(std::uint64_t buffer) const;
  std::vector<ByteRange> still_unwritten_in_heap(std::uint64_t allocation) const;

 private:
  struct Block {
    std::vector<WarpShadow> warps;
    TagMemory shared;
  };
  /// One lane's access by an instruction other than a plain load or store.
  struct LaneAccess {
    TagView tags;
    unsigned lane = 0;
    std::uint64_t offset = 0;
    MutableByteSpan bytes;
    bool writes = false;
    std::uint64_t before = 0;
  };

  // data_flow_checker.cpp
  WarpShadow& shadow_of(const WarpStep& step) { return blocks_[step.resident].warps[step.warp]; }
  /// Reports the lanes in which the register is unwritten.
  void require_written(const WarpStep& step, LaneMask lanes, const ShadowedRegister& used,
                       std::string_view effect, Explain explain);
  /// Like `require_written`, for a guard. In a forced run it also overwrites the guard.
  void check_guard(const WarpStep& step, RegisterFile registers, const ShadowedRegister& guard);
  /// The fast path, which nearly every instruction takes. Returns false if it needs `before`.
  bool try_shortcut(const Shortcut& shortcut);
  void end_instruction();
  void before(Execution& execution);
  void after(const Execution& execution);
  void tag_non_finite(const Execution& execution);
  void stage_undefined_results(const Execution& execution);
  Tag unwritten_source(const Execution& execution, std::size_t source, unsigned lane);
  Tag first_unwritten_source(const Execution& execution, unsigned lane);
  void after_computation(const Execution& execution);
  void after_math_call(const Execution& execution);
  void add_unwritten_results(const Execution& execution);
  void add_unwritten_stores(Tag origin);
  void after_shuffle(const Execution& execution);
  void after_collective(const Execution& execution);
  void stage(std::size_t result, LaneMask lanes, Tag tag);
  void commit(const Execution& execution);

  // memory_flow.cpp
  TagMemory* tags_of(const MemoryAccess& event);
  void follow(const MemoryAccess& event);
  void follow_unblamed_lanes(const MemoryAccess& event);
  void load_texels(const Execution& execution, const MemoryAccess& event, const TagView& tags);
  Tag loaded_tag(const MemoryAccess& event, const TagView& tags, unsigned lane, std::uint64_t skip,
                 std::uint32_t size);
  void load(const Execution& execution, const MemoryAccess& event, const TagView& tags,
            bool may_be_pointer);
  void store(const Execution& execution, const MemoryAccess& event, const TagView& tags);
  bool is_padding(const Execution& execution, const MemoryAccess& event,
                  std::span<const Tag> values, std::size_t element) const;
  void note_lane_accesses(const Execution& execution, const MemoryAccess& event,
                          const TagView& tags);
  std::uint64_t sum_before(const Execution& execution, const LaneAccess& access,
                           std::uint64_t after) const;
  void after_atomic(const Execution& execution);
  void after_stores(const Execution& execution, Tag moved);
  void copy_tags(const ByteCopy& copy);

  Context& context_;
  const ValueSource* source_;
  const Rules* rules_;
  std::span<const Rule> instruction_rules_;
  Bounds bounds_;
  UnwrittenReads unwritten_;
  NonFiniteOrigins non_finite_;
  Probe probe_;
  PerBlock<Block> blocks_;
  CachedMap<TagMemory> buffers_;

  // The state of the current instruction.
  Execution execution_;
  Shortcut::Kind shortcut_ = Shortcut::Kind::Integer;  ///< The one that was taken, if any.
  CollectiveStart collective_;
  LaneMask tagged_lanes_ = 0;
  LaneMask unwritten_lanes_ = 0;
  LaneMask undefined_lanes_ = 0;
  bool divides_by_zero_ = false;  ///< Why those lanes' results are undefined, if not by overflow.
  bool is_probe_ready_ = false;
  Tag loaded_unwritten_;
  Tag loaded_non_finite_;
  std::vector<LaneAccess> lane_accesses_;
  std::size_t last_access_ = 0;
  std::vector<ByteCopy> copies_;
  /// A result may be a source too, so no tag is set until all have been worked out.
  struct Staged {
    std::size_t result = 0;
    LaneMask lanes = 0;
    Tag tag;
  };
  std::vector<Staged> staged_;
};

[[gnu::always_inline]] inline bool DataFlowChecker::try_shortcut(const Shortcut& shortcut) {
  ShadowRegisters& shadows = *execution_.shadows;
  const LaneMask lanes = execution_.lanes;
  const auto [first, second, third] = shortcut.reads;
  if (shortcut.kind == Shortcut::Kind::None) {
    return false;
  }
  if (shortcut.kind == Shortcut::Kind::Load || shortcut.kind == Shortcut::Kind::VectorLoad) {
    return ((shadows.unwritten(first) | shadows.unwritten(second) | shadows.unwritten(third)) &
            lanes) == 0;
  }
  const LaneMask first_tagged = shadows.tagged(first) & lanes;
  const LaneMask second_tagged = shadows.tagged(second) & lanes;
  if ((shadows.tagged(third) & lanes) != 0) {
    return false;
  }
  if ((first_tagged | second_tagged) == 0) {
    if (shortcut.overwrites_source && shortcut.kind == Shortcut::Kind::Float32) {
      execution_.keep_word(shortcut.result_slot);
    } else if (shortcut.overwrites_source && shortcut.kind == Shortcut::Kind::OtherFloat) {
      execution_.keep_sources();
    }
    shadows.clear(shortcut.result, lanes);
    return true;
  }
  const bool is_first = second_tagged == 0;
  const Tag pointer = shadows.uniform(is_first ? first : second, lanes);
  if (shortcut.pointer_reads < (is_first ? 1 : 2) || (!is_first && first_tagged != 0) ||
      pointer.kind() != Tag::Kind::Pointer || pointer.unwritten_bytes() != 0) {
    return false;
  }
  shadows.set_written(shortcut.result, lanes, pointer);
  return true;
}

}  // namespace ptxstep::ptx
