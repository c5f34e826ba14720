#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

enum class AccessKind : std::uint8_t { Load, Store, Atomic };

/// Such as "load from".
inline std::string_view verb_for(AccessKind kind) {
  constexpr std::array<std::string_view, 3> verbs{"load from", "store to", "atomic on"};
  return verbs.at(static_cast<std::size_t>(kind));
}

/// How a thread waits for an access that, on a GPU, is still in flight when its instruction ends.
enum class Asynchrony : std::uint8_t {
  None,
  Copy,  ///< A cp.async group.
  BulkGroup,
  Signalled,    ///< An mbarrier.
  Matrix,       ///< A wgmma group.
  TensorStore,  ///< tcgen05.wait::st.
  Pipelined,    ///< tcgen05.commit. A block's accesses of this kind are in order among themselves.
};

/// Whether a warp makes such accesses, and waits for them, as a whole.
constexpr bool is_of_whole_warp(Asynchrony kind) {
  return kind == Asynchrony::Matrix || kind == Asynchrony::TensorStore;
}

struct Access {
  AccessKind kind = AccessKind::Load;
  Space space = Space::Generic;
  std::uint32_t size = 0;  ///< A power of two, which is also the required alignment.
  Asynchrony asynchrony = Asynchrony::None;
};

/// The space that holds `space`'s data: constant variables live in global memory.
inline Space home_of(Space space) { return space == Space::Constant ? Space::Global : space; }

}  // namespace ptxstep::ptx
