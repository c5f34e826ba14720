#pragma once

#include "ptx/exec/machine/observer.hpp"
#include "ptx/exec/machine/window.hpp"

namespace ptxstep::ptx {

/// An inline cache of an op's last access. From one turn of a loop to the next, and from warp to
/// warp, all the lanes' addresses nearly always move by the same amount. Then what was found out
/// about the last access still holds, and only the two ends of its range need checking.
struct RecentAccess {
  /// What each group of lanes that fills a host vector does. The first two need a whole warp.
  enum class Shape : std::uint8_t { Consecutive, Uniform, Mixed };

  const Op* op = nullptr;             ///< Null if not even the window may be reused.
  const std::byte* shared = nullptr;  ///< The block's shared memory, which a debugger may move.
  LaneMask lanes = 0;                 ///< Zero if only the window may be reused.
  Shape shape = Shape::Mixed;
  bool is_observed = false;
  /// The shifts from `min_shift` on that are known to stay in loaded memory.
  std::uint64_t min_shift = 0;
  std::uint64_t shift_count = 0;
  std::uint64_t event_shift = 0;  ///< How far `event` has been moved from `spread`.
  Spread spread;
  /// The address register, with its inactive lanes.
  alignas(64) std::array<std::byte, warp_size * sizeof(std::uint64_t)> bases;
  MemoryAccess event;  ///< Only if observed.

  /// A quick test that a load is valid `shift` bytes further. It does not serve for stores, since
  /// a debugger's checkpoint clears a page's mark as written.
  bool is_known_to_be_loaded(std::uint64_t shift) const {
    return shift % sizeof(std::uint32_t) == 0 && shift - min_shift < shift_count;
  }

  /// Whether the access is still aligned, in bounds and in prepared pages, `shift` bytes further.
  bool is_valid_at(std::uint64_t shift, bool writes) {
    const Window& window = spread.window;
    const std::uint64_t length = spread.range.end - spread.range.begin;
    const std::uint64_t begin = spread.range.begin + shift;
    if (shift % sizeof(std::uint32_t) != 0 || begin > window.size - length) {
      return false;
    }
    ByteRange loaded{0, window.size};
    if (const MappedRegion* region = window.region) {
      if (!region->is_prepared(begin, writes) || !region->is_prepared(begin + length - 1, writes)) {
        return false;
      }
      loaded = {align_down(begin, page_size),
                std::min(align_up(begin + length, page_size), window.size)};
    }
    min_shift = loaded.begin - spread.range.begin;
    shift_count = loaded.end - loaded.begin - length + 1;
    return true;
  }

  /// Finds the window that holds the first active lane's address. Returns false if it will not do.
  bool find_window(const Op& accessing, Warp& warp, unsigned lane, std::uint64_t address,
                   AccessKind kind) {
    Window& window = spread.window;
    if (op == &accessing && shared == warp.block->shared.data() &&
        address - window.begin < window.size) {
      return true;
    }
    window = window_at(warp, lane, accessing.modes.space, address);
    const bool will_do = address - window.begin < window.size && window.space != Space::Local &&
                         window.begin % sizeof(std::uint32_t) == 0 && window.allows(kind);
    // What malloc gave may be freed, and another block may exit.
    const bool will_last = window.region != nullptr
                               ? window.begin < heap_start
                               : window.owner == nullptr || window.owner == warp.block;
    op = will_do && will_last ? &accessing : nullptr;
    shared = warp.block->shared.data();
    is_observed = observer_of(warp) != nullptr;
    return will_do;
  }

  /// Returns false if `spread` leaves its window, or may span more than two pages.
  bool prepare_pages(bool writes) const {
    const auto& [begin, end] = spread.range;
    MappedRegion* const region = spread.window.region;
    if (begin >= end || end > spread.window.size ||
        (region != nullptr && end - begin > page_size)) {
      return false;
    }
    if (region != nullptr) {
      region->prepare(begin, writes);
      region->prepare(end - 1, writes);
    }
    return true;
  }

  void tell_observer_at(std::uint64_t shift, const Op& accessing, Warp& warp) {
    const std::uint64_t distance = shift - std::exchange(event_shift, shift);
    event.first_offset += distance;
    event.range.begin += distance;
    event.range.end += distance;
    observer_of(warp)->access({accessing, warp, spread.window.owner, event});
  }
};

inline std::shared_ptr<RecentAccess>& recent_access_of(const Op& op, const Warp& warp) {
  auto& recent = warp.block->tally->recent_accesses;
  return recent[op.origin % recent.size()];
}

}  // namespace ptxstep::ptx
