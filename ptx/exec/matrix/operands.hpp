#pragma once

#include <optional>

#include "ptx/exec/matrix/fragment.hpp"

namespace ptxstep::ptx::matrix {

/// A register that holds scales, and the selectors that say which of its bytes and lanes do.
struct ScaleSource {
  Slot data = 0;
  Slot byte = 0;
  Slot lane = 0;
};

/// The operands of a matrix instruction, which are too many for its op. Each instruction uses only
/// some of them, and a fragment that it lacks has no slots.
struct Operands {
  Product product;
  Fragment a;
  Fragment b;
  Fragment c;
  Fragment d;
  std::optional<Metadata> metadata;

  // Used by mma with block scaling.
  ScaleSource a_scales;
  ScaleSource b_scales;

  // Used by wgmma.
  bool transposes_a = false;
  bool transposes_b = false;
  bool negates = false;

  // Used by wmma.load, which writes `d`, and by wmma.store, which reads `c`.
  unsigned lines = 0;
  unsigned length = 0;
  bool crosses_lines = false;  ///< Neighbours in memory belong to different lines.
  unsigned alignment = 1;
};

}  // namespace ptxstep::ptx::matrix
