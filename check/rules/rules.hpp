#pragma once

#include <optional>
#include <vector>

#include "base/element_type.hpp"
#include "check/rules/math_calls.hpp"
#include "check/rules/source_facts.hpp"
#include "check/rules/struct_copies.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

struct ShadowedRegister {
  std::uint32_t index = 0;  ///< The index among the shadow registers.
  Slot slot = 0;
  std::uint8_t width = 0;  ///< As RegisterFile::get_bits takes it.
  Type type = Type::B32;   ///< The type that the instruction uses it as.
  std::optional<std::uint32_t>
      overwritten_by;  ///< For a source, the result that is the same register.
  const RegisterUse* use = nullptr;

  /// A predicate counts as one byte.
  std::uint32_t all_bytes() const { return (1U << std::max<unsigned>(width, 1)) - 1; }
};

/// The few facts that the fast path needs for nearly every instruction, packed together.
struct Shortcut {
  enum class Kind : std::uint8_t {
    None,
    Integer,     ///< A simple computation that makes no infinity or NaN.
    Float32,     ///< Simple arithmetic whose result is an f32.
    OtherFloat,  ///< Any other simple arithmetic.
    Load,        ///< A plain load of one register.
    VectorLoad,
  };

  Kind kind = Kind::None;
  bool overwrites_source = false;
  /// How many of the first `reads` pass a pointer's tag to the result, if no other read has a tag.
  std::uint8_t pointer_reads = 0;
  /// The shadow registers of the sources, or of a load's address. Unused ones are `never_tagged`.
  std::array<std::uint32_t, 3> reads{};
  std::uint32_t result = 0;
  Slot result_slot = 0;
};

/// A placeholder shadow register, which never has a tag.
constexpr std::uint32_t never_tagged = 0;

/// How tags pass through one instruction, and what it means for the order of accesses.
struct Rule {
  enum class Kind : std::uint8_t {
    Compute,
    Load,
    Store,
    Atomic,
    Fence,
    WarpBarrier,
    Shuffle,
    Collective,
    Matrix,
    Other,  ///< It may access memory, and its results carry no tags.
  };
  enum class Pointers : std::uint8_t {
    Near,  ///< The result keeps a source's pointer tag if their values are close.
    Keep,
    Add,
    MultiplyAdd,
    Subtract,
    Negate,
  };

  Shortcut shortcut;
  const InstructionUses* uses = nullptr;
  const Op* last_op = nullptr;
  Kind kind = Kind::Other;
  Pointers pointers = Pointers::Near;
  std::optional<ShadowedRegister> guard;
  std::vector<ShadowedRegister> sources;
  std::vector<ShadowedRegister> addresses;
  std::vector<ShadowedRegister> results;

  /// Whether rerunning it on other values (see Probe) shows which result bytes depend on which.
  bool can_be_probed = false;
  bool is_simple = false;      ///< A computation of one result, from registers and numbers.
  bool is_plain_load = false;  ///< It reads only address registers, and orders nothing.
  /// The shadow register of the instruction's only address operand, if there is just one.
  std::uint32_t pointer = never_tagged;
  bool overwrites_source = false;
  bool has_infinite_constant = false;
  bool is_call = false;
  bool only_moves = false;  ///< It copies, packs or picks out bits.
  bool selects = false;     ///< Its result is one of its sources, apart from the sign.
  std::optional<ElementType> arithmetic;  ///< Set if it can make an infinity or a NaN of that type.
  const MathCall* math_call = nullptr;
  StructPiece piece;
  bool may_divide_by_zero = false;
  SourceFacts source;

  AccessSemantics semantics;
  bool is_aligned = false;
  bool moves_matrix = false;  ///< It moves a warp's matrix to or from memory.
  bool orders_lanes = false;  ///< A matrix move, a fence, a warp barrier or a griddepcontrol.
  bool addresses_tensor = false;

  bool has(Modifier modifier) const { return uses->has(modifier); }
};

/// A rule for each of a kernel's instructions.
class Rules {
 public:
  explicit Rules(const LoweredKernel& kernel, const SourceLines& lines = {});
  Rules(const Rules&) = delete;
  Rules& operator=(const Rules&) = delete;

  const LoweredKernel& kernel() const { return kernel_; }
  /// Indexed by instruction number.
  std::span<const Rule> all() const { return rules_; }
  const Rule& of(const Op& op) const { return rules_[op.origin]; }
  std::size_t register_count() const { return indices_.size(); }
  /// How many of the first shadow registers hold values before any instruction writes them.
  std::size_t preset_count() const { return preset_count_; }
  std::optional<std::uint32_t> index_of(Slot slot) const;

 private:
  ShadowedRegister shadowed(const RegisterUse& use);
  /// Adds the facts that depend on the surrounding instructions.
  void add_context(const LoweredKernel& kernel, const SourceLines& lines);

  const LoweredKernel& kernel_;
  MathCalls math_calls_;
  std::vector<Rule> rules_;
  std::map<Slot, std::uint32_t> indices_;
  std::size_t preset_count_ = 0;
};

/// Whether only arithmetic comes between a fence and this store.
bool is_plain_store_after_fence(const LoweredKernel& kernel, std::uint32_t instruction);

}  // namespace ptxstep::ptx
