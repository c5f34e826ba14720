#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/lanewise.hpp"
#include "ptx/exec/math/float_lanes.hpp"
#include "ptx/exec/math/lanes.hpp"

namespace ptxstep::ptx {
namespace {

using math::if_equal;
using math::if_greater;
using math::if_less;
using math::if_unordered;

constexpr TypeSet comparable_types = bit_types | integer_types | float_types;

struct ComparisonForm {
  Modes modes;
  Handler combine = nullptr;  // Combines the result with a third operand, a predicate.
};

std::uint8_t take_relation(Decoder& d, Type type) {
  using enum Modifier;
  // In these lists, a relation's index plus one is its mask of if_less, if_equal and so on.
  if (is_float(type)) {
    return static_cast<std::uint8_t>(
        1 + d.take_one_of({Lt, Eq, Le, Gt, Ne, Ge, Num, Nan, Ltu, Equ, Leu, Gtu, Neu, Geu}));
  }
  auto index = is_signed(type) ? std::nullopt : d.take_any({Lo, Eq, Ls, Hi, Ne, Hs});
  index = index ? index : d.take_one_of({Lt, Eq, Le, Gt, Ne, Ge});
  return static_cast<std::uint8_t>(1 + *index);
}

ComparisonForm take_comparison(Decoder& d) {
  ComparisonForm comparison;
  const Type type = d.take_type(comparable_types);
  comparison.modes = {
      .type = type,
      .variant = take_relation(d, type),
      .flush = (type == Type::F32 || math::unpacked(type) == Type::F16) && d.take(Modifier::Ftz)};
  if (const auto index = d.take_any({Modifier::And, Modifier::Or, Modifier::Xor})) {
    comparison.combine = std::array{and_handler, or_handler, xor_handler}.at(*index)(Type::Pred);
  }
  return comparison;
}

Handler vectorized_test(Type type, unsigned relation) {
  if (!is_float(type)) {
    return relation == if_equal
               ? equal_handler(type)
               : by_integer_type(type, []<typename T>(T) { return lanewise<math::less<T>>(); });
  }
  return by_float_type(type, [&]<typename T>(T) {
    switch (relation) {
      case if_less:
        return lanewise<math::less<T>>();
      case if_equal:
        return lanewise<math::equal<T>>();
      case if_less | if_equal:
        return lanewise<math::less_or_equal<T>>();
      case if_less | if_greater:
        return lanewise<math::less_or_greater<T>>();
      default:
        return lanewise<math::are_numbers<T>>();
    }
  });
}

/// Every comparison is one of a few tests, inverted or with its operands swapped.
void emit_comparison(Decoder& d, const Modes& modes, Slot result, Slot a, Slot b) {
  Type type = modes.type;
  if (half_types.contains(type) && modes.flush) {
    d.emit(math::float_compare, {{result, Type::Pred}, {a, type}, {b, type}}, modes);
    return;
  }
  if (half_types.contains(type) || modes.flush) {
    const Handler prepare = modes.flush ? flush_handler() : widen_half_handler(type);
    type = Type::F32;
    a = d.compute(prepare, type, {a});
    b = d.compute(prepare, type, {b});
  }
  const unsigned ordered = if_less | if_equal | if_greater;
  const bool inverts =
      is_float(type) ? (modes.variant & if_unordered) != 0 : std::popcount(modes.variant) == 2;
  const unsigned relation = inverts ? ~unsigned{modes.variant} & ordered : modes.variant;
  const bool swaps = (relation & (if_less | if_greater)) == if_greater;
  d.emit(vectorized_test(type, swaps ? relation ^ (if_greater | if_less) : relation),
         {result, swaps ? b : a, swaps ? a : b})
      .modes.set_variant(inverts);
}

/// Compares the next operands. The second result is that of the high halves of a packed type, and
/// otherwise the opposite of the first.
std::array<Slot, 2> compare_next_operands(Decoder& d, const ComparisonForm& comparison) {
  const Type type = comparison.modes.type;
  const std::array sources{d.source(type), d.source(type)};
  const std::array results{d.temporary(Type::Pred), d.temporary(Type::Pred)};
  emit_comparison(d, comparison.modes, results[0], sources[0], sources[1]);
  if (math::is_packed(type)) {
    const auto high_half = [&](Slot pair) {
      return d.compute(lanewise<math::bits_from<std::uint32_t>>(), type,
                       {pair, d.constant(type, 16)});
    };
    const std::array highs{high_half(sources[0]), high_half(sources[1])};
    emit_comparison(d, comparison.modes, results[1], highs[0], highs[1]);
  } else {
    d.emit(not_handler(Type::Pred), {results[1], results[0]});
  }
  if (comparison.combine != nullptr) {
    const Slot other = d.source(Type::Pred);
    for (const Slot result : results) {
      d.emit(comparison.combine, {result, result, other});
    }
  }
  return results;
}

}  // namespace

void lower_setp(Decoder& d) {
  const ComparisonForm comparison = take_comparison(d);
  const Type type = comparison.modes.type;
  const auto [first, second] = d.next_pair();
  const Slot p = d.destination(first, Type::Pred);
  if (second.kind == Operand::Kind::Sink && comparison.combine == nullptr) {
    const Slot a = d.source(type);
    emit_comparison(d, comparison.modes, p, a, d.source(type));
    return;
  }
  const std::array results = compare_next_operands(d, comparison);
  d.emit(move_handler(Type::Pred), {p, results[0]});
  d.emit(move_handler(Type::Pred), {d.destination(second, Type::Pred), results[1]});
}

void lower_set(Decoder& d) {
  const Type type =
      d.take_type(half_types | TypeSet{Type::U16, Type::S16, Type::U32, Type::S32, Type::F32});
  const ComparisonForm comparison = take_comparison(d);
  const Slot destination = d.destination(type);
  const std::array results = compare_next_operands(d, comparison);
  const std::uint64_t truth =
      is_float(type) ? math::float_bits(1, {.type = math::unpacked(type)}) : UINT32_MAX;
  const auto choose = [&](std::uint64_t bits, Slot condition) {
    return d.compute(select_handler(type), type,
                     {d.constant(type, bits), d.constant(type, 0), condition});
  };
  if (math::is_packed(comparison.modes.type)) {
    d.emit(or_handler(type),
           {destination, choose(truth & 0xFFFF, results[0]), choose(truth << 16, results[1])});
  } else {
    d.emit(move_handler(type), {destination, choose(truth, results[0])});
  }
}

void lower_selp(Decoder& d) {
  const Type type = d.take_type(plain_types);
  d.emit(select_handler(type),
         {d.destination(type), d.source(type), d.source(type), d.source(Type::Pred)});
}

void lower_slct(Decoder& d) {
  const Type type = d.take_type(plain_types);
  const Type tested = d.take_type({Type::S32, Type::F32});
  const Modes modes{.type = tested,
                    .variant = if_greater | if_equal,
                    .flush = tested == Type::F32 && d.take(Modifier::Ftz)};
  const std::array slots{d.destination(type), d.source(type), d.source(type),
                         d.temporary(Type::Pred)};
  emit_comparison(d, modes, slots[3], d.source(tested), d.constant(tested, 0));
  d.emit(select_handler(type), {slots[0], slots[1], slots[2], slots[3]});
}

}  // namespace ptxstep::ptx
