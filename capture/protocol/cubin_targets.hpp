#pragma once

#include <algorithm>
#include <optional>
#include <set>

#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {

/// The architectures of the image's cubins, or nothing if it has no PTX to fall back on.
inline std::optional<std::set<int>> cubin_targets_beside_ptx(ByteSpan image) {
  const ptx::ImageKind kind = ptx::image_kind(image);
  bool has_ptx = kind == ptx::ImageKind::Ptx;
  std::set<int> targets;
  if (kind == ptx::ImageKind::Fatbin) {
    for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
      has_ptx = has_ptx || entry.kind == ptx::ImageKind::Ptx;
      if (entry.kind == ptx::ImageKind::Cubin) {
        targets.insert(entry.architecture);
      }
    }
  }
  return has_ptx ? std::optional(targets) : std::nullopt;
}

inline bool needs_compiling(const std::set<int>& cubin_targets, int architecture) {
  return std::ranges::none_of(cubin_targets, [&](int target) {
    return target / 10 == architecture / 10 && target <= architecture;
  });
}

}  // namespace ptxstep
