#pragma once

#include <vector>

#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/matrix/operands.hpp"

// What the matrix instructions have in common.

namespace ptxstep::ptx::matrix {

void take_sync_aligned(Decoder& d);
Shape take_shape(Decoder& d);
/// Takes `count` element types, and returns them in the order in which they are written.
std::vector<Element> take_elements(Decoder& d, std::size_t count);
/// Takes `count` layouts, and returns true for each .row and false for each .col.
std::vector<bool> take_layouts(Decoder& d, std::size_t count);

/// Takes the modifiers that belong to these types, which are those of D, A, B and C. Refuses types
/// that no instruction combines.
Product take_product(Decoder& d, Shape shape, const std::vector<Element>& types, bool is_sparse);
/// Takes .block_scale, and returns the number of scales that each line of A or B has.
unsigned take_scaled_blocks(Decoder& d, bool is_fp4);
void require_form(Decoder& d, bool exists);

/// These take the next operand, which has `count` registers, or by default as many as are needed.
void take_sources(Decoder& d, Fragment& fragment, std::size_t count = 0);
void take_destinations(Decoder& d, Fragment& fragment, std::size_t count = 0);
void bind_sources(Decoder& d, Fragment& fragment, const std::vector<Operand>& registers);
void bind_destinations(Decoder& d, Fragment& fragment, const std::vector<Operand>& registers);
std::int64_t next_constant(Decoder& d, std::int64_t minimum, std::int64_t maximum);
Metadata next_metadata(Decoder& d, const Product& product);

/// Takes .cta_group, and returns the number of blocks.
std::uint32_t take_group_size(Decoder& d);
/// Takes `[address]` in tensor memory, and returns a slot that holds it in 32 bits.
Slot next_tensor_address(Decoder& d);
const Operand& coming_operand(Decoder& d);

/// Makes the warp's lanes wait for one another, so that they run the next op together.
void emit_warp_convergence(Decoder& d);
/// Stores the operands in the kernel, and returns their index for use as an op's `target`.
std::uint32_t keep_operands(Decoder& d, Operands operands);
/// Emits a product whose operands are all in registers.
void emit_product(Decoder& d, Operands operands);

const Operands& operands_of(const Op& op, const Warp& warp);
void require_whole_warp(const Op& op, Warp& warp, LaneMask lanes);
/// Returns the value of an operand that must be the same in every lane. `width` is as for
/// Warp::get_bits.
std::uint64_t uniform_value(const Op& op, Warp& warp, Slot slot, std::uint32_t width);

}  // namespace ptxstep::ptx::matrix
