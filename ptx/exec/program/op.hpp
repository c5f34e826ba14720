#pragma once

#include <array>
#include <cstdint>

#include "base/small_float.hpp"
#include "ptx/ir/types.hpp"
#include "ptx/warp/register_file.hpp"

namespace ptxstep::ptx {

constexpr Slot true_slot = 0;
constexpr Slot false_slot = sizeof(LaneMask);

/// An instruction's modifiers, decoded.
struct Modes {
  Type type = Type::B32;
  Type source_type = Type::B32;  ///< The type that a conversion reads.
  Space space = Space::Generic;
  std::uint8_t count = 1;    ///< The number of elements in a vector.
  std::uint8_t variant = 0;  ///< A value of an enumeration specific to the instruction.
  Rounding rounding = Rounding::NearestEven;
  bool flush = false;     ///< .ftz
  bool saturate = false;  ///< .sat
  bool finite = false;    ///< .satfinite
  bool relu = false;
  bool keep_nan = false;  ///< .NaN

  template <typename Enum>
  Enum variant_as() const {
    return static_cast<Enum>(variant);
  }
  template <typename Enum>
  void set_variant(Enum value) {
    variant = static_cast<std::uint8_t>(value);
  }
  friend bool operator==(const Modes&, const Modes&) = default;
};

/// One lane's sources, each zero-extended from its type.
struct Sources {
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  std::uint64_t c = 0;
  std::uint64_t d = 0;
};

struct Op;
struct Warp;

/// Executes an op for some lanes, of which there is at least one.
using Handler = void (*)(const Op&, Warp&, LaneMask);
/// What an instruction computes in one lane.
using Scalar = std::uint64_t (*)(const Sources&, const Modes&);

/// What the scheduler does with an op. Each kind gives its own meaning to `slots` and `target`.
enum class Flow : std::uint8_t {
  Next,           ///< Runs the handler.
  Branch,         ///< To op number `target`.
  IndexedBranch,  ///< To entry slots[0] of jump table `target`.
  Call,           ///< Through call site `target`, to the function whose address is slots[0].
  Return,
  Exit,
  Barrier,      ///< Slots: the barrier, its thread count or zero, a predicate, and their reduction.
  Collective,   ///< Waits for the lanes in mask slots[0], each offering slots[1]; then the handler.
  ClusterWait,  ///< Waits for the phase in which its lanes arrived to end.
  ResourceWait,  ///< Waits for some of a Resource to be freed, and then runs the op before it.
};

/// What a block's warps may have to wait for one another to give up.
enum class Resource : std::uint8_t { Registers, TensorMemory };

enum class BarrierKind : std::uint8_t { Sync, Arrive, Count, All, Any, Warpgroup };

/// Flags that are gathered from ops as they run. Each bit from first_approximation_note up stands
/// for an entry of LoweredKernel::approximations.
using Notes = std::uint64_t;
constexpr Notes note_polls = 1;  ///< The op may be part of a spin-wait for another thread.
constexpr Notes note_ordered_atomic = 2;
constexpr unsigned first_approximation_note = 2;

/// One step for a warp. An instruction is lowered to one of these, or to a few.
struct Op {
  Handler handler = nullptr;
  Slot guard = true_slot;
  LaneMask guard_flip = 0;  ///< All lanes for a negated guard.
  Flow flow = Flow::Next;
  bool starts_instruction = false;
  std::array<std::uint8_t, 5> widths{};  ///< Lane widths of the first slots, for generic handlers.
  /// How many ops from this one on each start an instruction, with no guard, notes or control flow.
  std::uint8_t plain_run = 0;
  Notes notes = 0;
  std::array<Slot, 9> slots{};  ///< For arithmetic, the destination and then the sources.
  std::uint32_t target = 0;
  std::uint64_t offset = 0;  ///< Added to the address in slots[0] by a memory access.
  Scalar scalar = nullptr;
  Modes modes;
  std::uint32_t origin = 0;  ///< An index into LoweredKernel::origins.
};

}  // namespace ptxstep::ptx
