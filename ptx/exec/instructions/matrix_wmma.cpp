// wmma. The ISA leaves the layout of its fragments open; these are an H100's.

#include <algorithm>
#include <cstring>

#include "ptx/exec/instructions/lowerings.hpp"
#include "ptx/exec/instructions/matrix_common.hpp"
#include "ptx/exec/instructions/memory_operands.hpp"
#include "ptx/exec/machine/access.hpp"

namespace ptxstep::ptx {
namespace matrix {
namespace {

enum class Role : std::uint8_t { A, B, Sums };

bool is_wmma_shape(Shape shape, Role role, Element element) {
  const bool is_usual =
      shape == Shape{16, 16, 16} || shape == Shape{32, 8, 16} || shape == Shape{8, 32, 16};
  const bool is_factor = role != Role::Sums;
  switch (element) {
    case Element::B1:
      return is_factor && shape == Shape{8, 8, 128};
    case Element::S4:
    case Element::U4:
      return is_factor && shape == Shape{8, 8, 32};
    case Element::S8:
    case Element::U8:
    case Element::BF16:
      return is_factor && is_usual;
    case Element::TF32:
      return is_factor && shape == Shape{16, 16, 8};
    case Element::S32:
      return !is_factor && (is_usual || shape == Shape{8, 8, 32} || shape == Shape{8, 8, 128});
    case Element::F32:
      return !is_factor && (is_usual || shape == Shape{16, 16, 8});
    case Element::F16:
      return is_usual;
    case Element::F64:
      return shape == Shape{8, 8, 4};
    default:
      return false;
  }
}

/// The hardware works out a product with few rows as its transpose, so that B takes A's place.
Tiling wmma_tiling(Shape shape, Role role, Element element) {
  const bool is_wide = shape.n == 32;
  if (role == Role::Sums) {
    Tiling tiling = is_wide ? sum_tiling(shape.n, shape.m) : sum_tiling(shape.m, shape.n);
    tiling.is_transposed = is_wide;
    return tiling;
  }
  return factor_tiling(element, role == Role::A ? shape.m : shape.n, cells_for(element, shape.k),
                       role == Role::A || is_wide ? 16 : 8);
}

/// An f16 factor has eight registers whatever its shape.
std::size_t wmma_register_count(const Fragment& fragment, Role role) {
  return role != Role::Sums && fragment.element == Element::F16 ? 8 : fragment.register_count();
}

/// Locates each row or column in memory, and calls `visit(bytes, bit, cell)` for each of its cells.
template <typename Visit>
void visit_in_memory(const Op& op, Warp& warp, AccessKind kind, Element element, Visit visit) {
  const Operands& form = operands_of(op, warp);
  const std::uint64_t start = uniform_value(op, warp, op.slots[0], op.widths[0]) + op.offset;
  const auto stride = static_cast<std::int32_t>(uniform_value(op, warp, op.slots[1], 4));
  const auto stride_bytes = static_cast<std::uint64_t>(std::int64_t{stride} * bits_of(element) / 8);
  const unsigned runs = form.crosses_lines ? form.length : form.lines;
  const unsigned run_length = form.crosses_lines ? form.lines : form.length;
  const unsigned bits = cell_bits(element);
  for (unsigned run = 0; run < runs; ++run) {
    std::byte* bytes = locate_range({op, warp, run}, {kind, op.modes.space, form.alignment},
                                    start + run * stride_bytes, run_length * bits / 8);
    for (unsigned i = 0; i < run_length; ++i) {
      visit(bytes + i * bits / 8, i * bits % 8,
            form.crosses_lines ? i * form.length + run : run * form.length + i);
    }
  }
}

void run_wmma_load(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  const Fragment& fragment = operands_of(op, warp).d;
  const unsigned bits = cell_bits(fragment.element);
  Cells cells(fragment.cell_count());
  visit_in_memory(op, warp, AccessKind::Load, fragment.element,
                  [&](const std::byte* bytes, unsigned shift, unsigned cell) {
                    std::memcpy(&cells[cell], bytes, (bits + 7) / 8);
                    cells[cell] = (cells[cell] >> shift) & (UINT64_MAX >> (64 - bits));
                  });
  write_fragment(warp, fragment, cells);
}

void run_wmma_store(const Op& op, Warp& warp, LaneMask lanes) {
  require_whole_warp(op, warp, lanes);
  const Fragment& fragment = operands_of(op, warp).c;
  const Cells cells = read_fragment(warp, fragment);
  visit_in_memory(op, warp, AccessKind::Store, fragment.element,
                  [&](std::byte* bytes, unsigned /*shift*/, unsigned cell) {
                    std::memcpy(bytes, &cells[cell], bits_of(fragment.element) / 8);
                  });
}

/// Takes the modifiers of wmma.load or wmma.store. The fragment is returned in Operands::d.
Operands take_transfer_form(Decoder& d, Role role) {
  const Shape shape = take_shape(d);
  const Element element = take_elements(d, 1)[0];
  const bool crosses_lines = take_layouts(d, 1)[0] == (role == Role::B);
  require_form(d, is_wmma_shape(shape, role, element) && (bits_of(element) >= 8 || !crosses_lines));
  const Tiling tiling = wmma_tiling(shape, role, element);
  // A lane moves its neighbouring elements at once, where they are neighbours in memory too.
  const unsigned moved_together = crosses_lines == tiling.is_transposed ? tiling.run : 1;
  return {.d = tiled_fragment(element, tiling),
          .lines = tiling.is_transposed ? tiling.length : tiling.lines,
          .length = tiling.is_transposed ? tiling.lines : tiling.length,
          .crosses_lines = crosses_lines,
          .alignment = moved_together * cell_bits(element) / 8};
}

void lower_transfer(Decoder& d, Role role, bool is_load) {
  Operands form = take_transfer_form(d, role);
  const Element element = form.d.element;
  Space space =
      d.take_any({Modifier::Shared, Modifier::SharedCta}) ? Space::Shared : Space::Generic;
  space = space == Space::Generic && d.take(Modifier::Global) ? Space::Global : space;
  if (is_load) {
    take_destinations(d, form.d, wmma_register_count(form.d, role));
  }
  const Address address = next_address(d, space);
  if (!is_load) {
    std::swap(form.c, form.d);
    take_sources(d, form.c);
  }
  const unsigned dense_stride =
      (form.crosses_lines ? form.lines : form.length) * cell_bits(element) / bits_of(element);
  const Slot stride =
      d.operands_left() != 0 ? d.source(Type::U32) : d.constant(Type::U32, dense_stride);
  emit_warp_convergence(d);
  emit_access(d, is_load ? run_wmma_load : run_wmma_store, address, {stride}, {}).target =
      keep_operands(d, std::move(form));
}

/// The f16 forms name only the types of D and C.
std::vector<Element> take_wmma_types(Decoder& d) {
  const auto is_element = [](Modifier modifier) {
    return std::ranges::find(element_facts, modifier, &ElementFacts::modifier) !=
           element_facts.end();
  };
  if (std::ranges::count_if(d.instruction().modifiers, is_element) != 2) {
    return take_elements(d, 4);
  }
  const std::vector<Element> sums = take_elements(d, 2);
  return {sums[0], Element::F16, Element::F16, sums[1]};
}

void lower_wmma_product(Decoder& d) {
  const Shape shape = take_shape(d);
  const std::vector<bool> is_by_rows = take_layouts(d, 2);
  Product product = take_product(d, shape, take_wmma_types(d), false);
  require_form(d, is_wmma_shape(shape, Role::A, product.a) &&
                      (bits_of(product.a) >= 8 || (is_by_rows[0] && !is_by_rows[1])));
  require_form(d, product.a == product.b && !is_below_fp8(product.a));
  if (product.a == Element::TF32) {
    product.fused_terms = 4;
  }
  const auto fragment = [&](Role role, Element element) {
    return tiled_fragment(element, wmma_tiling(shape, role, element));
  };
  Operands operands{product, fragment(Role::A, product.a), fragment(Role::B, product.b),
                    fragment(Role::Sums, product.c), fragment(Role::Sums, product.d)};
  take_destinations(d, operands.d);
  take_sources(d, operands.a, wmma_register_count(operands.a, Role::A));
  take_sources(d, operands.b, wmma_register_count(operands.b, Role::B));
  take_sources(d, operands.c);
  emit_product(d, std::move(operands));
}

}  // namespace
}  // namespace matrix

void lower_wmma(Decoder& d) {
  matrix::take_sync_aligned(d);
  const std::size_t verb = d.take_one_of({Modifier::Load, Modifier::Store, Modifier::Mma});
  if (verb == 0) {
    matrix::lower_transfer(
        d, static_cast<matrix::Role>(d.take_one_of({Modifier::A, Modifier::B, Modifier::C})), true);
  } else if (verb == 1) {
    d.take_one_of({Modifier::D});
    matrix::lower_transfer(d, matrix::Role::Sums, false);
  } else {
    matrix::lower_wmma_product(d);
  }
}

}  // namespace ptxstep::ptx
