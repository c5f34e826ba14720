#pragma once

#include "check/core/execution.hpp"
#include "check/core/extents.hpp"
#include "check/core/finding_log.hpp"

namespace ptxstep::ptx {

/// Follows each pointer from the buffer or variable that it came from, and judges accesses by that.
class Bounds {
 public:
  Bounds(FindingLog& log, const Extents& extents, const std::vector<DeviceAddress>& landmarks)
      : log_(log), extents_(extents), landmarks_(landmarks), roots_(1) {}

  /// For 8 bytes that were loaded with no tag. None unless they point into a buffer.
  Tag tag_for_value(std::uint64_t value, const GlobalMemory& memory, bool is_parameter);
  Tag tag_for_variable(const Execution& execution);
  bool is_global(Tag tag) const { return roots_[tag.number()].extent.space == Space::Global; }

  /// Of a computed result, when some source is a pointer. Unless the rule goes by values, it is the
  /// same for all lanes whose sources have the same tags.
  static Tag tag_for_result(const Execution& execution, unsigned lane);

  /// Returns the lanes that are outside what their pointers came from.
  LaneMask check(const Execution& execution, const Accesses& accesses) {
    return try_whole_warp(execution, accesses) ? 0 : check_lanes(execution, accesses);
  }
  /// For an access that would fault. False if nothing is known of its pointer.
  bool report_fault(const Execution& execution, const Site& site, const Access& access,
                    std::uint64_t address);

  void finish();
  /// In the order of their pointers.
  std::vector<Footprint> footprints() const;
  /// Whether what it has seen may mean something else beside what other blocks do.
  bool depends_on_other_blocks() const;

 private:
  struct Root {
    Extent extent;
    /// A pointer to where two buffers meet may be the end of the first.
    std::optional<Extent> before;
    bool was_used_within = false;
    std::vector<std::pair<Moment, std::uint64_t>> uses_before;
    std::optional<Footprint> footprint;
    std::uint64_t next_landmark = UINT64_MAX;
  };
  struct Stray {
    AccessKind kind = AccessKind::Load;
    std::uint64_t address = 0;
    std::uint64_t length = 0;
    std::string landing;
  };

  /// True if all lanes have one pointer, and stay within what it came from.
  bool try_whole_warp(const Execution& execution, const Accesses& accesses);
  LaneMask check_lanes(const Execution& execution, const Accesses& accesses);
  Tag add_root(Root root);
  Tag pointer_of(const Execution& execution, unsigned lane, Space space, std::uint64_t address,
                 std::uint64_t length);
  static void add_to_footprint(Root& root, const Accesses& accesses, LaneMask lanes);
  void report_stray(const Accesses& accesses, unsigned lane, Root& root);
  static void describe(FindingLog::Entry& entry, const Extent& extent, const Op& op,
                       const Stray& stray);

  FindingLog& log_;
  const Extents& extents_;
  const std::vector<DeviceAddress>& landmarks_;
  std::vector<Root> roots_;
  std::map<std::pair<std::uint64_t, bool>, Tag> global_roots_;
  std::map<std::pair<const VariableUse*, std::uint64_t>, Tag> variable_roots_;
};

}  // namespace ptxstep::ptx
