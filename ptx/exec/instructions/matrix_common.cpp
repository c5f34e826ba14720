#include "ptx/exec/instructions/matrix_common.hpp"

#include <algorithm>

#include "ptx/exec/instructions/asynchronous_operands.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/common_handlers.hpp"
#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx::matrix {
namespace {

bool can_multiply(Element a, Element b) {
  const bool are_alike =
      bits_of(a) == bits_of(b) && bits_of(a) <= 8 && is_integer(a) == is_integer(b);
  return (a == b || are_alike) && a != Element::S32 && a != Element::F32;
}

bool can_hold_sums(Element sums, Element factor) {
  if (is_integer(factor)) {
    return sums == Element::S32;
  }
  if (factor == Element::F64) {
    return sums == Element::F64;
  }
  return sums == Element::F32 ||
         (sums == Element::F16 && (factor == Element::F16 || bits_of(factor) == 8));
}

Summation take_summation(Decoder& d, Element factor) {
  if (factor == Element::B1) {
    d.take_one_of({Modifier::Popc});
    return d.take_one_of({Modifier::And, Modifier::Xor}) == 0 ? Summation::CountAnd
                                                              : Summation::CountXor;
  }
  if (is_integer(factor)) {
    return d.take(Modifier::Satfinite) ? Summation::Saturating : Summation::Wrapping;
  }
  return factor == Element::F64 ? Summation::DoublePrecision : Summation::Fused;
}

Type register_type(Element element) {
  switch (element) {
    case Element::F16:
      return Type::F16x2;
    case Element::BF16:
      return Type::BF16x2;
    case Element::TF32:
    case Element::F32:
      return Type::F32;
    case Element::F64:
      return Type::F64;
    default:
      return Type::B32;
  }
}

/// The four lanes that hold a line hold its scales too. They hold two lines of A, and one of B.
Cells read_scales(const Op& op, Warp& warp, const ScaleSource& source, unsigned lines) {
  const unsigned blocks = operands_of(op, warp).product.scaled_blocks;
  const std::uint64_t first_byte = uniform_value(op, warp, source.byte, 2);
  const std::uint64_t first_holder = uniform_value(op, warp, source.lane, 2) * (lines / 8);
  if (first_byte % blocks != 0 || first_byte >= 4 || first_holder >= 4) {
    refuse_at({op, warp, 0}, "a selector of scales is out of range, so the result is undefined");
  }
  Cells scales;
  for (unsigned line = 0; line < lines; ++line) {
    const std::uint64_t holder = std::uint64_t{line % 8} * 4 + first_holder + line / 8;
    const auto word = warp.get<std::uint32_t>(source.data, holder);
    for (unsigned block = 0; block < blocks; ++block) {
      scales.push_back(word >> (8 * (first_byte + block)) & 0xFFU);
    }
  }
  return scales;
}

void run_register_product(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  const Operands& operands = operands_of(op, warp);
  Matrices matrices{read_fragment(warp, operands.a), read_fragment(warp, operands.b),
                    read_fragment(warp, operands.c)};
  if (operands.metadata) {
    matrices.positions = read_positions({op, warp, 0}, operands.product, *operands.metadata);
  } else if (operands.product.depth != operands.product.terms) {
    matrices.positions = quartered_positions();
  }
  if (operands.product.scaled_blocks != 0) {
    matrices.a_scales = read_scales(op, warp, operands.a_scales, operands.product.rows);
    matrices.b_scales = read_scales(op, warp, operands.b_scales, operands.product.columns);
  }
  multiply_and_add(operands.product, matrices);
  write_fragment(warp, operands.d, matrices.sums);
}

}  // namespace

void take_sync_aligned(Decoder& d) {
  d.take_one_of({Modifier::Sync});
  d.take(Modifier::Aligned);  // Early versions of wmma imply it.
}

Shape take_shape(Decoder& d) {
  if (!d.take(Modifier::Shape)) {
    d.unsupported(fmt::format("this shape of {}", d.instruction().mnemonic));
  }
  return d.instruction().shape;
}

std::vector<Element> take_elements(Decoder& d, std::size_t count) {
  std::vector<Element> elements;
  for (const Modifier modifier : d.instruction().modifiers) {
    const auto* found = std::ranges::find(element_facts, modifier, &ElementFacts::modifier);
    if (found != element_facts.end() && d.take(modifier)) {
      elements.push_back(static_cast<Element>(found - element_facts.begin()));
    }
  }
  require_form(d, elements.size() == count);
  return elements;
}

std::vector<bool> take_layouts(Decoder& d, std::size_t count) {
  std::vector<bool> layouts;
  for (const Modifier modifier : d.instruction().modifiers) {
    if ((modifier == Modifier::Row || modifier == Modifier::Col) && d.take(modifier)) {
      layouts.push_back(modifier == Modifier::Row);
    }
  }
  require_form(d, layouts.size() == count);
  return layouts;
}

Product take_product(Decoder& d, Shape shape, const std::vector<Element>& types, bool is_sparse) {
  Product product{.a = types.at(1), .b = types.at(2), .c = types.at(3), .d = types.at(0)};
  require_form(d, can_multiply(product.a, product.b) && can_hold_sums(product.c, product.a) &&
                      can_hold_sums(product.d, product.a));
  require_form(d, !is_sparse || (product.a != Element::B1 && product.a != Element::F64));
  product.rows = shape.m;
  product.columns = shape.n;
  product.depth = cells_for(product.a, shape.k);
  product.terms = is_sparse ? product.depth / 2 : product.depth;
  use_tensor_cores(product, d.kernel().model());
  product.summation = take_summation(d, product.a);
  if (product.a == Element::F64) {
    product.rounding = d.take_rounding().value_or(Rounding::NearestEven);
  }
  if (!is_integer(product.a)) {
    const bool is_published = !d.instruction().has(Modifier::KindF8F6F4) &&
                              !d.instruction().has(Modifier::BlockScale) && !is_sparse &&
                              product.a != Element::F64;
    const Evidence of_model = d.kernel().model().evidence;
    d.note_evidence(
        fmt::format("{}.{}", d.instruction().mnemonic, name_of(facts_of(product.a).modifier)),
        is_published || of_model == Evidence::Hardware ? of_model : Evidence::IsaAlone);
  }
  return product;
}

unsigned take_scaled_blocks(Decoder& d, bool is_fp4) {
  using enum Modifier;
  d.take_one_of({BlockScale});
  const auto stated = d.take_any({ScaleVec1, ScaleVec2, ScaleVec4, Block32, Block16});
  const unsigned usual = is_fp4 ? 2 : 1;
  const unsigned blocks = stated ? std::array{1U, 2U, 4U, usual, 4U}.at(*stated) : usual;
  require_form(d, (blocks != 1) == is_fp4);
  return blocks;
}

void require_form(Decoder& d, bool exists) {
  if (!exists) {
    d.unsupported(fmt::format("the form {}", d.instruction().form()));
  }
}

void take_sources(Decoder& d, Fragment& fragment, std::size_t count) {
  bind_sources(d, fragment, next_elements(d, count != 0 ? count : fragment.register_count()));
}

void take_destinations(Decoder& d, Fragment& fragment, std::size_t count) {
  bind_destinations(d, fragment, next_elements(d, count != 0 ? count : fragment.register_count()));
}

void bind_sources(Decoder& d, Fragment& fragment, const std::vector<Operand>& registers) {
  const Type type = register_type(fragment.element);
  for (const Operand& operand : registers) {
    const bool is_raw_bits = operand.kind == Operand::Kind::Integer && type != Type::F64;
    fragment.slots.push_back(d.source(operand, is_raw_bits ? Type::B32 : type));
  }
}

void bind_destinations(Decoder& d, Fragment& fragment, const std::vector<Operand>& registers) {
  for (const Operand& operand : registers) {
    fragment.slots.push_back(d.destination(operand, register_type(fragment.element)));
  }
}

std::int64_t next_constant(Decoder& d, std::int64_t minimum, std::int64_t maximum) {
  const Operand& operand = d.next_operand();
  const auto value = static_cast<std::int64_t>(operand.value);
  if (operand.kind != Operand::Kind::Integer || value < minimum || value > maximum) {
    d.invalid(fmt::format("a constant from {} to {} is needed", minimum, maximum));
  }
  return value;
}

Metadata next_metadata(Decoder& d, const Product& product) {
  const Slot slot = d.source(Type::B32);
  return {slot, static_cast<unsigned>(next_constant(d, 0, selector_count(product) - 1))};
}

std::uint32_t take_group_size(Decoder& d) {
  return d.take_one_of({Modifier::CtaGroup1, Modifier::CtaGroup2}) == 0 ? 1 : 2;
}

Slot next_tensor_address(Decoder& d) {
  const Slot address = next_whole_address(d, Space::Shared);
  return d.compute(resize_handler(Type::U32, Type::U64), Type::U32, {address});
}

const Operand& coming_operand(Decoder& d) {
  const std::vector<Operand>& operands = d.instruction().operands;
  if (d.operands_left() == 0) {
    d.invalid("an operand is missing");
  }
  return operands[operands.size() - d.operands_left()];
}

void emit_warp_convergence(Decoder& d) {
  // The variant keeps this op from matching a bar.warp.sync at which other lanes wait.
  d.emit(do_nothing, {d.constant(Type::B32, all_lanes)}, {.variant = 1}).flow = Flow::Collective;
}

std::uint32_t keep_operands(Decoder& d, Operands operands) {
  auto& table = d.kernel().output().matrix_operands;
  table.push_back(std::make_shared<const Operands>(std::move(operands)));
  return static_cast<std::uint32_t>(table.size() - 1);
}

void emit_product(Decoder& d, Operands operands) {
  emit_warp_convergence(d);
  d.emit(run_register_product, {}).target = keep_operands(d, std::move(operands));
}

const Operands& operands_of(const Op& op, const Warp& warp) {
  return *warp.block->launch->kernel->matrix_operands[op.target];
}

void require_whole_warp(const Op& op, Warp& warp, LaneMask lanes) {
  if (lanes != all_lanes) {
    raise_fault({op, warp, first_lane(lanes)}, FindingKind::Barrier,
                fmt::format("a matrix instruction needs its whole warp, but only lanes {:#010x} "
                            "run this one",
                            lanes));
  }
}

std::uint64_t uniform_value(const Op& op, Warp& warp, Slot slot, std::uint32_t width) {
  const std::uint64_t value = warp.get_bits(slot, 0, width);
  for (unsigned lane = 1; lane < warp_size; ++lane) {
    if (warp.get_bits(slot, lane, width) != value) {
      refuse_at({op, warp, lane},
                "the lanes of a warp disagree on a matrix's address, stride or scale, so the "
                "result is undefined");
    }
  }
  return value;
}

}  // namespace ptxstep::ptx::matrix
