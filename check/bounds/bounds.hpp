#pragma once

#include "base/footprint.hpp"
#include "check/bounds/carved_arrays.hpp"
#include "check/core/context.hpp"
#include "check/tags/execution.hpp"

namespace ptxstep::ptx {

/// Tracks which buffer or variable each pointer came from, and checks accesses against its bounds.
class Bounds {
 public:
  explicit Bounds(Context& context)
      : launch_(context.launch),
        log_(context.log),
        extents_(context.extents),
        carved_(context.log),
        bases_(1) {}

  /// Returns the tag for 8 untagged bytes that were loaded. It is empty unless they are a pointer.
  Tag tag_for_value(std::uint64_t value, bool is_parameter);
  Tag tag_for_variable(const Execution& execution);
  bool is_global(Tag tag) const { return bases_[tag.number()].extent.space == Space::Global; }

  /// Returns the tag of a result computed from a pointer. Unless the rule is Pointers::Near, it is
  /// the same for all lanes whose sources have the same tags.
  static Tag tag_for_result(const Execution& execution, unsigned lane);

  /// Returns the tag for a result that points into its rule's SourceArray, within `outer`.
  Tag narrow(const Execution& execution, unsigned lane, Tag outer);

  /// Returns the lanes that access outside the buffer or variable that their pointer came from.
  LaneMask check(const Execution& execution, const MemoryAccess& event) {
    return try_whole_warp(execution, event) ? 0 : check_lanes(execution, event);
  }
  /// Reports a faulting access as out of bounds. Returns false if its pointer does not show that.
  bool report_fault(const Execution& execution, const FaultyAccess& event);

  void finish();
  /// Sorted by pointer.
  std::vector<Footprint> footprints() const;
  /// Whether the verdict on the accesses seen so far may depend on what other blocks do.
  bool depends_on_other_blocks() const;

 private:
  struct BaseObject {
    Extent extent;
    /// The buffer that ends where this one starts, since the pointer may be that buffer's end.
    std::optional<Extent> before;
    bool was_used_within = false;
    std::vector<std::pair<ThreadStep, std::uint64_t>> uses_before;
    std::optional<Footprint> footprint;
    std::uint64_t next_landmark = UINT64_MAX;
    bool is_from_debug_info = false;
    bool is_dynamic_shared = false;
    CarvedArrays::Number carved = 0;
  };
  struct Stray {
    AccessKind kind = AccessKind::Load;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    unsigned elements = 1;
    std::string landing;
  };

  /// The fast path: true if all lanes have the same pointer tag and stay within its bounds.
  bool try_whole_warp(const Execution& execution, const MemoryAccess& event);
  LaneMask check_lanes(const Execution& execution, const MemoryAccess& event);
  /// The variable's extent, given the value of its base register.
  Extent extent_of(const VariableUse& variable, std::uint64_t base) const;
  Tag add_base(BaseObject object);
  Tag pointer_of(const Execution& execution, unsigned lane, Space space, std::uint64_t address,
                 std::uint64_t length);
  LaneMask report_margin_accesses(const MemoryAccess& event, LaneMask lanes);
  void add_to_footprint(BaseObject& object, const MemoryAccess& event, LaneMask lanes);
  void report_stray(const MemoryAccess& event, unsigned lane, BaseObject& object);
  static void describe(FindingLog::Entry& entry, const Extent& extent, const Stray& stray);

  const CheckedLaunch& launch_;
  FindingLog& log_;
  const Extents& extents_;
  CarvedArrays carved_;
  std::vector<BaseObject> bases_;
  std::map<std::pair<const SourceArray*, std::uint64_t>, Tag> array_bases_;
  std::map<std::pair<std::uint64_t, bool>, Tag> global_bases_;
  std::map<std::pair<const VariableUse*, std::uint64_t>, Tag> variable_bases_;
};

inline bool Bounds::try_whole_warp(const Execution& execution, const MemoryAccess& event) {
  const Rule& rule = *execution.rule;
  const Tag tag = execution.shadows->uniform(rule.pointer, event.step.lanes);
  if (tag.kind() != Tag::Kind::Pointer || tag == mixed_pointer) {
    return false;
  }
  BaseObject& object = bases_[tag.number()];
  const ByteRange range{event.buffer + event.range.begin, event.buffer + event.range.end};
  const bool writes = event.writes();
  if (object.extent.space != home_of(event.access.space) ||
      !object.extent.holds(range.begin, range.end - range.begin) ||
      (writes && range.end > object.next_landmark) || object.carved != 0) {
    return false;
  }
  object.was_used_within = true;
  if (object.footprint) {
    (writes ? object.footprint->written : object.footprint->read).cover(range.begin, range.end);
  }
  return true;
}

}  // namespace ptxstep::ptx
