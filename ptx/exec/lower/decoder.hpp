#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "ptx/exec/lower/function_builder.hpp"

namespace ptxstep::ptx {

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<Type> types) {
    for (const Type type : types) {
      bits_ |= 1U << static_cast<unsigned>(type);
    }
  }

  constexpr bool contains(Type type) const {
    return ((bits_ >> static_cast<unsigned>(type)) & 1U) != 0;
  }
  friend constexpr TypeSet operator|(TypeSet a, TypeSet b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  std::uint32_t bits_ = 0;
};

constexpr TypeSet bit_types{Type::B16, Type::B32, Type::B64};
constexpr TypeSet signed_types{Type::S16, Type::S32, Type::S64};
constexpr TypeSet integer_types = signed_types | TypeSet{Type::U16, Type::U32, Type::U64};
constexpr TypeSet long_integer_types{Type::U32, Type::U64, Type::S32, Type::S64};
constexpr TypeSet half_types{Type::F16, Type::BF16, Type::F16x2, Type::BF16x2};
constexpr TypeSet full_float_types{Type::F32, Type::F64};
constexpr TypeSet float_types = half_types | full_float_types;
constexpr TypeSet arithmetic_float_types = float_types | TypeSet{Type::F32x2};
constexpr TypeSet plain_types = bit_types | integer_types | full_float_types;

/// Loads, stores and conversions may name a register that is wider than their type.
enum class Fit : std::uint8_t { Exact, OrWider };

/// Lowers one instruction. The caller consumes its modifiers and then its operands, in order.
/// Anything left over is refused, so nothing can be ignored by accident.
class Decoder {
 public:
  Decoder(FunctionBuilder& function, std::uint32_t position);
  void finish();

  const Instruction& instruction() const { return instruction_; }
  std::uint32_t position() const { return position_; }
  FunctionBuilder& function() { return function_; }
  KernelBuilder& kernel() { return function_.kernel(); }

  [[noreturn]] void unsupported(std::string_view cause) const;
  [[noreturn]] void invalid(std::string_view cause) const;

  bool take(Modifier modifier);
  /// Takes the first of `choices` that is present, and returns its index.
  std::optional<std::size_t> take_any(std::initializer_list<Modifier> choices);
  std::size_t take_one_of(std::initializer_list<Modifier> choices);
  /// Takes the first remaining type modifier, which must be in `allowed`.
  Type take_type(TypeSet allowed);
  bool has_type_in(TypeSet types) const;
  std::optional<Rounding> take_rounding();
  Space take_space();

  std::size_t operands_left() const { return instruction_.operands.size() - next_operand_; }
  const Operand& next_operand();
  Slot source(Type type) { return source(next_operand(), type); }
  Slot source(const Operand& operand, Type type, Fit fit = Fit::Exact);
  Slot destination(Type type) { return destination(next_operand(), type); }
  Slot destination(const Operand& operand, Type type, Fit fit = Fit::Exact);
  /// Returns the two sides of `a|b`. For a plain operand, the second is a sink.
  std::array<Operand, 2> next_pair();
  /// Returns the items of `{a, b}`, the components of a vector register, or the 64-bit halves of a
  /// .b128 register. Any other operand is returned as a single part.
  std::vector<Operand> parts_of(const Operand& operand) const;
  /// Resolves `[name+offset]` or `name+offset` to an address in `space`.
  Address address(const Operand& operand, Space space);
  /// The memory variable that an operand names, if it names one.
  const Variable* variable_named(const Operand& operand);
  std::optional<TypedSlot> find_register(const Operand& operand);
  const Label& next_label();

  Slot constant(Type type, std::uint64_t bits) { return kernel().constant(type, bits); }
  Slot temporary(Type type) { return function_.temporary(type); }

  /// The returned reference is valid until the next op is emitted.
  Op& emit(Handler handler, std::initializer_list<Slot> slots, const Modes& modes = {});
  Op& emit(Flow flow, std::initializer_list<Slot> slots = {});
  /// `operands` are the destination and then up to four sources.
  Op& emit(Scalar scalar, const std::vector<TypedSlot>& operands, const Modes& modes);
  /// Emits `scalar` on the instruction's next operands, which have these types.
  Op& emit_with_operands(Scalar scalar, std::initializer_list<Type> types, const Modes& modes);
  /// The next operands are a destination and `source_count` sources, all of `type`.
  Op& emit_with_operands(Handler handler, Type type, std::size_t source_count);
  /// Emits an op that writes a new temporary, and returns the temporary.
  Slot compute(Handler handler, Type type, std::initializer_list<Slot> sources);
  /// Marks the instruction's ops as approximate, under this name.
  void note_approximation(const std::string& name);
  /// Likewise, unless the way in which they round was measured on hardware.
  void note_evidence(const std::string& name, Evidence evidence);
  /// Emits an op that may find no room, and then runs again after `wake_resource_waiters`. It sets
  /// the predicate in its first slot for the lanes that must wait.
  Op& emit_claim(Handler handler, std::initializer_list<Slot> slots, Resource resource);

 private:
  struct Widening {
    Slot destination = 0;
    TypedSlot source;
  };

  /// Every operand that names a register or a variable passes through these.
  void note_read(const Operand& operand, Slot slot, Type declared, Type used_as,
                 bool is_address = false);
  void note_write(const Operand& operand, Slot slot, Type declared, Type used_as);
  void note_variable(const Variable& variable, const Address& address, bool is_address);

  std::string place() const;
  void check_modifiers_taken() const;
  [[noreturn]] void refuse(Modifier modifier) const;
  void check_fit(const Operand& operand, Type declared, Type type, Fit fit) const;
  Slot named_source(const Operand& operand, Type type, Fit fit);
  Slot special_source(const Operand& operand, Type type);
  Slot resized(TypedSlot value, Type type);

  FunctionBuilder& function_;
  const Instruction& instruction_;
  std::uint32_t position_;
  std::size_t first_op_;
  std::vector<Modifier> modifiers_;  // Not yet taken.
  std::size_t next_operand_ = 0;
  Slot guard_ = true_slot;
  LaneMask guard_flip_ = 0;
  Notes notes_ = 0;
  std::vector<Widening> widenings_;
  std::optional<InstructionUses> uses_;
};

}  // namespace ptxstep::ptx
