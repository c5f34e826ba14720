#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "check/tags/tag.hpp"
#include "ptx/warp/lanes.hpp"

namespace ptxstep::ptx {

/// A tag for each lane of each of a warp's registers. Most registers have no tag, or a uniform one.
class ShadowRegisters {
 public:
  /// Marks all registers as unwritten, except the first `preset`.
  void reset(std::size_t count, std::size_t preset) {
    heads_.assign(count, {all_lanes, all_lanes, Tag(Tag::Kind::Unwritten, 0, Tag::all_bytes)});
    std::fill_n(heads_.begin(), preset, Head{});
    lanes_.resize(count);
  }

  LaneMask tagged(std::uint32_t index) const { return heads_[index].tagged; }
  LaneMask unwritten(std::uint32_t index) const { return heads_[index].unwritten; }

  Tag at(std::uint32_t index, unsigned lane) const {
    const Head& head = heads_[index];
    if ((head.tagged >> lane & 1U) == 0) {
      return {};
    }
    return head.uniform ? head.uniform : lanes_[index][lane];
  }

  /// The register's uniform tag if all of `lanes` have it, or else an empty tag.
  Tag uniform(std::uint32_t index, LaneMask lanes) const {
    const Head& head = heads_[index];
    return (lanes & ~head.tagged) == 0 ? head.uniform : Tag();
  }

  /// The tag, possibly empty, that `lanes` share. Returns nullopt if a quick test cannot show one.
  std::optional<Tag> common(std::uint32_t index, LaneMask lanes) const {
    const Head& head = heads_[index];
    if ((head.tagged & lanes) == 0) {
      return Tag();
    }
    return head.uniform && (lanes & ~head.tagged) == 0 ? std::optional(head.uniform) : std::nullopt;
  }

  void clear(std::uint32_t index, LaneMask lanes) {
    heads_[index].tagged &= ~lanes;
    heads_[index].unwritten &= ~lanes;
  }

  void set(std::uint32_t index, LaneMask lanes, Tag tag) {
    Head& head = heads_[index];
    clear(index, lanes);
    if (!tag) {
      return;
    }
    if (head.tagged == 0) {
      head.uniform = tag;
    } else if (head.uniform != tag) {
      set_apart(index, lanes, tag);
    }
    head.tagged |= lanes;
    head.unwritten |= tag.unwritten_bytes() != 0 ? lanes : 0;
  }

  /// A faster `set`, for a tag that is not empty and has no unwritten bytes.
  void set_written(std::uint32_t index, LaneMask lanes, Tag tag) {
    if (Head& head = heads_[index]; (head.tagged & ~lanes) == 0) {
      head = {lanes, 0, tag};
    } else {
      set(index, lanes, tag);
    }
  }

 private:
  struct Head {
    LaneMask tagged = 0;
    LaneMask unwritten = 0;
    Tag uniform;  ///< Empty if the tagged lanes differ.
  };

  [[gnu::noinline]] void set_apart(std::uint32_t index, LaneMask lanes, Tag tag) {
    if (Head& head = heads_[index]; head.uniform) {
      lanes_[index].fill(std::exchange(head.uniform, {}));
    }
    for (const unsigned lane : Lanes(lanes)) {
      lanes_[index][lane] = tag;
    }
  }

  std::vector<Head> heads_;
  std::vector<std::array<Tag, warp_size>> lanes_;
};

}  // namespace ptxstep::ptx
