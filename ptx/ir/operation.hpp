#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/small_float.hpp"
#include "ptx/ir/modifier.hpp"
#include "ptx/ir/opcode.hpp"
#include "ptx/ir/types.hpp"

namespace ptxstep::ptx {

/// The threads with which an access or a fence synchronises.
enum class MemoryScope : std::uint8_t { Unstated, Cta, Cluster, Gpu, System };

/// The ISA's `.sem` qualifier, as written. An atomic without one is Weak here, but is still strong.
enum class Semantics : std::uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease };

/// The ISA's memory proxies. Only a proxy fence orders accesses made through different proxies.
enum class Proxy : std::uint8_t { Generic, Async, TensorMap, Alias };

/// What a comparison tests, ignoring NaN handling, signedness and negation.
enum class Comparison : std::uint8_t { None, Equal, Less, Greater, IsNumber, IsNan };

/// What an instruction does, decoded once from its mnemonic and modifiers.
class Operation {
 public:
  Opcode opcode = Opcode::Unknown;
  Category category = Category::Other;
  /// If several types are named, the first is the result's. It is empty for 8-bit floats.
  std::optional<Type> first_type;
  std::optional<Type> last_type;
  Space space = Space::Generic;  ///< For a copy, the destination's state space.
  bool reaches_cluster = false;  ///< The instruction names `.shared::cluster`.
  MemoryScope memory_scope = MemoryScope::Unstated;
  Semantics semantics = Semantics::Weak;
  /// The proxy of its accesses, or the proxy that a proxy fence orders with the generic proxy.
  Proxy proxy = Proxy::Generic;
  Comparison comparison = Comparison::None;
  std::optional<Rounding> rounding;  ///< The floating-point rounding mode, if one is stated.
  Shape shape;                       ///< For a matrix product and its fragments.
  std::vector<Modifier> modifiers;   ///< All of them, in the order in which they are written.

  template <std::same_as<Opcode>... Opcodes>
  bool is(Opcodes... any) const {
    return ((opcode == any) || ...);
  }
  template <std::same_as<Category>... Categories>
  bool is(Categories... any) const {
    return ((category == any) || ...);
  }

  /// The part before `::` counts too, so `.mbarrier::complete_tx::bytes` has Modifier::Mbarrier.
  bool has(Modifier modifier) const { return modifier_bits_[static_cast<std::size_t>(modifier)]; }
  bool has(Type type) const { return (type_bits_ & bit(type)) != 0; }
  bool has(Space named) const { return (space_bits_ & bit(named)) != 0; }

  /// Whether the modifiers are just `type`, an optional rounding mode and any of `allowed`.
  bool names_only(Type type, std::initializer_list<Modifier> allowed = {}) const;
  /// The element type of each type that is named, in order. The entry for untyped bits is empty.
  std::span<const std::optional<ElementType>> element_types() const {
    return std::span(element_types_).first(element_type_count_);
  }

  bool is_proxy_fence() const { return has(Modifier::Proxy) || has(Modifier::Alias); }
  /// Strong in the PTX memory model's sense: other threads may access the location concurrently.
  bool is_strong() const;
  bool acquires() const {
    return semantics == Semantics::Acquire || semantics == Semantics::AcquireRelease;
  }
  bool releases() const {
    return semantics == Semantics::Release || semantics == Semantics::AcquireRelease;
  }
  bool multiplies_matrices() const;
  bool uses_tensor_cores() const {
    return is(Opcode::Mma, Opcode::Wmma, Opcode::Wgmma, Opcode::Tcgen05);
  }

  /// Does not validate: lowering rejects the forms that the ISA lacks.
  friend Operation decode_operation(std::string_view mnemonic,
                                    std::span<const std::string_view> words);

 private:
  static constexpr std::uint64_t bit(auto value) {
    return std::uint64_t{1} << static_cast<unsigned>(value);
  }

  void add_modifier(Modifier modifier);
  void add_element_type(std::optional<ElementType> type);

  std::bitset<modifier_count> modifier_bits_;
  std::uint32_t type_bits_ = 0;
  std::uint8_t space_bits_ = 0;
  std::uint8_t element_type_count_ = 0;
  std::array<std::optional<ElementType>, 4> element_types_;
};

Operation decode_operation(std::string_view mnemonic, std::span<const std::string_view> words);

}  // namespace ptxstep::ptx
