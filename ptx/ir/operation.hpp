#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/small_float.hpp"
#include "ptx/ir/opcode.hpp"
#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

enum class Modifier : std::uint8_t {
#define PTX_MODIFIER(enumerator, spelling) enumerator,
#include "ptx/ir/modifiers.def"
#undef PTX_MODIFIER
};

/// The threads with which an access or a fence synchronises.
enum class MemoryScope : std::uint8_t { Unstated, Cta, Cluster, Gpu, System };

/// The ISA's `.sem`, as it is stated. An atomic that states none is Weak here, and yet strong.
enum class Semantics : std::uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease };

/// What an instruction does, decoded once from its mnemonic and modifiers.
class Operation {
 public:
  Opcode opcode = Opcode::Unknown;
  Category category = Category::Other;
  /// That of the result, where there are several. There is none for 8-bit floats.
  std::optional<Type> first_type;
  std::optional<Type> last_type;
  Space space = Space::Generic;  ///< For a copy, that of its destination.
  bool reaches_cluster = false;  ///< It names `.shared::cluster`.
  MemoryScope memory_scope = MemoryScope::Unstated;
  Semantics semantics = Semantics::Weak;
  std::optional<Rounding> rounding;  ///< To a floating-point number, where that is stated.

  template <std::same_as<Opcode>... Opcodes>
  bool is(Opcodes... any) const {
    return ((opcode == any) || ...);
  }
  template <std::same_as<Category>... Categories>
  bool is(Categories... any) const {
    return ((category == any) || ...);
  }

  /// What follows `::` is ignored, so `.mbarrier::complete_tx::bytes` is Modifier::Mbarrier.
  bool has(Modifier modifier) const { return (modifier_bits_ & bit(modifier)) != 0; }
  bool has(Type type) const { return (type_bits_ & bit(type)) != 0; }
  bool has(Space named) const { return (space_bits_ & bit(named)) != 0; }

  /// As the memory model uses the word: another thread may access the same place at the same time.
  bool is_strong() const;
  bool acquires() const {
    return semantics == Semantics::Acquire || semantics == Semantics::AcquireRelease;
  }
  bool releases() const {
    return semantics == Semantics::Release || semantics == Semantics::AcquireRelease;
  }
  bool multiplies_matrices() const;

  /// It judges nothing: lowering refuses the forms that the ISA lacks.
  friend Operation decode_operation(std::string_view mnemonic,
                                    std::span<const std::string_view> modifiers);

 private:
  static constexpr std::uint64_t bit(auto value) {
    return std::uint64_t{1} << static_cast<unsigned>(value);
  }

  void add_modifier(std::string_view word);

  std::uint64_t modifier_bits_ = 0;
  std::uint32_t type_bits_ = 0;
  std::uint32_t space_bits_ = 0;
};

Operation decode_operation(std::string_view mnemonic, std::span<const std::string_view> modifiers);

}  // namespace ptxstep::ptx
