#pragma once

#include "check/bounds/bounds.hpp"
#include "check/data_flow/probe.hpp"
#include "check/non_finite/non_finite.hpp"
#include "check/shadow/shadows.hpp"
#include "check/unwritten/unwritten.hpp"

namespace ptxstep::ptx {

/// Makes a run take one way at every branch that some unwritten reads decide.
struct Forcing {
  std::set<ReadKey> reads;
  bool value = false;
  std::uint64_t max_ticks = 0;
};

/// Carries tags from each instruction's sources to its results, through registers and memory.
class DataFlow {
 public:
  DataFlow(Bounds& bounds, UnwrittenReads& unwritten, NonFiniteOrigins& non_finite)
      : bounds_(bounds), unwritten_(unwritten), non_finite_(non_finite) {}

  /// Runs a simple computation if its sources have no tags, or if it moves all lanes' pointers
  /// alike.
  bool try_simply(Execution& execution, LaneMask reached);
  void run_plain_load(const Execution& execution, LaneMask reached);

  /// These go around any other instruction.
  void before(Execution& execution);
  void after(const Execution& execution);
  /// While it runs. `memory` is null but for global and shared memory.
  void access(const Execution& execution, const Accesses& accesses, ShadowMemory* memory);
  void copy(const std::byte* to, const std::byte* from, std::size_t size);

  /// Reports the lanes in which the register is unwritten.
  void require_written(const Op& op, Warp& warp, const ShadowedRegister& used, LaneMask lanes,
                       std::string_view effect, Explain explain);
  /// The same for a guard, which it changes if the run is forced.
  void check_guard(const Op& op, Warp& warp, const ShadowedRegister& guard, LaneMask lanes,
                   const Forcing* forcing);
  /// While this is true, what the instruction does is not real.
  bool is_probing() const { return is_probing_; }

 private:
  /// One lane's access by an instruction that is no plain load or store.
  struct Reach {
    TagView tags;
    unsigned lane = 0;
    std::uint64_t offset = 0;
    MutableByteSpan bytes;
    bool writes = false;
    std::uint64_t before = 0;
  };
  struct Copy {
    const std::byte* to = nullptr;
    const std::byte* from = nullptr;
    std::size_t size = 0;
  };

  // data_flow.cpp
  static bool try_pointer_arithmetic(const Execution& execution, LaneMask reached);
  void tag_non_finite(const Execution& execution, LaneMask not_finite);
  void require_written_addresses(const Execution& execution);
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
  Tag loaded_tag(const Accesses& accesses, const TagView& tags, unsigned lane, std::uint64_t skip,
                 std::uint32_t size);
  void load(const Execution& execution, const Accesses& accesses, const TagView& tags,
            bool may_be_pointer);
  void store(const Execution& execution, const Accesses& accesses, const TagView& tags);
  bool is_padding(const Execution& execution, const Accesses& accesses, std::span<const Tag> values,
                  std::size_t element) const;
  void note_reaches(const Execution& execution, const Accesses& accesses, const TagView& tags);
  std::uint64_t sum_before(const Execution& execution, const Reach& reach,
                           std::uint64_t after) const;
  void after_atomic(const Execution& execution);
  void after_stores(const Execution& execution, Tag moved);
  void copy_tags(const Copy& copy);

  Bounds& bounds_;
  UnwrittenReads& unwritten_;
  NonFiniteOrigins& non_finite_;
  Probe probe_;
  bool is_probing_ = false;

  // Of the present instruction.
  LaneMask tagged_lanes_ = 0;
  LaneMask unwritten_lanes_ = 0;
  bool is_probe_ready_ = false;
  Tag loaded_unwritten_;
  Tag loaded_non_finite_;
  std::vector<Reach> reaches_;
  std::size_t last_reach_ = 0;
  std::vector<Copy> copies_;
  /// A result may be a source too, so no tag is set until all have been worked out.
  struct Staged {
    std::size_t result = 0;
    LaneMask lanes = 0;
    Tag tag;
  };
  std::vector<Staged> staged_;
};

}  // namespace ptxstep::ptx
