#include "ptx/exec/instructions/video.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "ptx/exec/instructions/lowerings.hpp"

namespace ptxstep::ptx {
namespace {

using math::VideoForm;
using math::VideoOperation;

constexpr TypeSet video_types{Type::U32, Type::S32};

/// An operand's slot, with the selector and the negation that only video instructions allow.
struct VideoOperand {
  Slot slot = 0;
  std::string_view selector;
  bool negated = false;
};

VideoOperand next_video_operand(Decoder& d, bool is_destination = false) {
  Operand operand = d.next_operand();
  const bool has_selector = operand.component.size() > 1;
  const std::string_view selector = has_selector ? std::exchange(operand.component, {}) : "";
  const bool negated =
      !is_destination && d.instruction().is(Opcode::Vmad) && std::exchange(operand.negated, false);
  return {is_destination ? d.destination(operand, Type::B32) : d.source(operand, Type::B32),
          selector, negated};
}

std::uint8_t scalar_part(Decoder& d, const VideoOperand& operand) {
  constexpr std::array<std::string_view, 7> names{"b0", "b1", "b2", "b3", "h0", "h1", ""};
  const auto* found = std::ranges::find(names, operand.selector);
  if (found == names.end()) {
    d.invalid(fmt::format("there is no part .{}", operand.selector));
  }
  return static_cast<std::uint8_t>(found - names.begin());
}

/// The digits after the letter of a SIMD selector or mask, each below `limit`.
std::string_view simd_digits(Decoder& d, std::string_view selector, unsigned count,
                             unsigned limit) {
  const std::string_view digits = selector.substr(1);
  if (selector[0] != (count == 2 ? 'h' : 'b') || digits.size() > count ||
      digits.find_first_not_of(std::string_view("01234567", limit)) != std::string_view::npos) {
    d.invalid(fmt::format("there is no part .{}", selector));
  }
  return digits;
}

/// Returns a hexadecimal digit for each element. Without a selector, the digits count up from
/// `first`, which picks the operand's own elements.
std::uint16_t simd_selectors(Decoder& d, const VideoOperand& operand, unsigned count,
                             unsigned first) {
  if (operand.selector.empty()) {
    return static_cast<std::uint16_t>(0x3210 + 0x1111 * first);
  }
  if (operand.selector.size() != count + 1) {
    d.invalid(fmt::format(".{} must select {} elements", operand.selector, count));
  }
  unsigned selectors = 0;
  for (const char digit : simd_digits(d, operand.selector, count, 2 * count)) {
    selectors = selectors << 4 | static_cast<unsigned>(digit - '0');
  }
  return static_cast<std::uint16_t>(selectors);
}

std::uint8_t simd_mask(Decoder& d, const VideoOperand& operand, unsigned count) {
  if (operand.selector.empty()) {
    return 0xF;
  }
  unsigned mask = 0;
  for (const char digit : simd_digits(d, operand.selector, count, count)) {
    mask |= 1U << (digit - '0');
  }
  return static_cast<std::uint8_t>(mask);
}

void emit_video(Decoder& d, Scalar scalar, const std::array<Slot, 4>& slots, const VideoForm& form,
                const Modes& modes) {
  const Type word = Type::B32;
  const Slot packed_form = d.constant(Type::B64, std::bit_cast<std::uint64_t>(form));
  d.emit(scalar,
         {{slots[0], word},
          {slots[1], word},
          {slots[2], word},
          {slots[3], word},
          {packed_form, Type::B64}},
         modes);
}

/// Takes the types, and the modifiers that choose among an operation's kinds.
Modes take_video_modes(Decoder& d, VideoForm& form) {
  const bool compares = form.operation == VideoOperation::Compare;
  Modes modes{.type = compares ? Type::U32 : d.take_type(video_types),
              .source_type = d.take_type(video_types),
              .saturate = !compares && d.take(Modifier::Sat)};
  form.b_type = d.take_type(video_types);
  if (compares) {
    modes.set_variant(1 + d.take_one_of({Modifier::Lt, Modifier::Eq, Modifier::Le, Modifier::Gt,
                                         Modifier::Ne, Modifier::Ge}));
  } else if (form.operation == VideoOperation::ShiftLeft ||
             form.operation == VideoOperation::ShiftRight) {
    modes.set_variant(d.take_one_of({Modifier::Clamp, Modifier::Wrap}));
  }
  return modes;
}

void lower_scalar_video(Decoder& d, VideoForm form) {
  const Modes modes = take_video_modes(d, form);
  if (const auto second = d.take_any({Modifier::Add, Modifier::Min, Modifier::Max})) {
    form.second = static_cast<VideoOperation>(*second);
  }
  const std::array operands{next_video_operand(d, true), next_video_operand(d),
                            next_video_operand(d)};
  form.result_part = scalar_part(d, operands[0]);
  form.a_part = scalar_part(d, operands[1]);
  form.b_part = scalar_part(d, operands[2]);
  const bool has_c = form.second != VideoOperation::None || form.result_part != math::whole_part;
  const Slot c = has_c ? d.source(Type::B32) : d.constant(Type::B32, 0);
  emit_video(d, math::scalar_video, {operands[0].slot, operands[1].slot, operands[2].slot, c}, form,
             modes);
}

void lower_simd_video(Decoder& d, VideoForm form, std::uint8_t count) {
  Modes modes = take_video_modes(d, form);
  modes.count = count;
  form.second =
      !modes.saturate && d.take(Modifier::Add) ? VideoOperation::Add : VideoOperation::None;
  const std::array operands{next_video_operand(d, true), next_video_operand(d),
                            next_video_operand(d)};
  form.result_part = simd_mask(d, operands[0], count);
  form.a_part = simd_selectors(d, operands[1], count, 0);
  form.b_part = simd_selectors(d, operands[2], count, count);
  emit_video(d, math::simd_video,
             {operands[0].slot, operands[1].slot, operands[2].slot, d.source(Type::B32)}, form,
             modes);
}

void lower_vmad(Decoder& d) {
  VideoForm form;
  Modes modes = take_video_modes(d, form);
  modes.count = std::array<std::uint8_t, 3>{7, 15, 0}.at(
      d.take_any({Modifier::Shr7, Modifier::Shr15}).value_or(2));
  const bool plus_one = d.take(Modifier::Po);
  const Slot destination = d.destination(Type::B32);
  const auto [a, b, c] =
      std::array{next_video_operand(d), next_video_operand(d), next_video_operand(d)};
  if (!c.selector.empty()) {
    d.invalid("the addend cannot have a part");
  }
  form.a_part = scalar_part(d, a);
  form.b_part = scalar_part(d, b);
  modes.set_variant((a.negated != b.negated ? math::negates_product : 0) |
                    (c.negated ? math::negates_addend : 0) | (plus_one ? math::adds_one : 0));
  emit_video(d, math::video_multiply_add, {destination, a.slot, b.slot, c.slot}, form, modes);
}

}  // namespace

void emit_on_halves(Decoder& d, VideoOperation operation, Type half,
                    const std::array<Slot, 3>& slots) {
  const VideoForm form{
      .operation = operation, .b_type = half, .result_part = 3, .a_part = 0x10, .b_part = 0x32};
  emit_video(d, math::simd_video, {slots[0], slots[1], slots[2], slots[1]}, form,
             {.type = half, .source_type = half, .count = 2});
}

void lower_video(Decoder& d) {
  // For each VideoOperation, its forms on one, two and four elements.
  using enum Opcode;
  constexpr std::array<std::array<Opcode, 3>, 9> forms{{{Vadd, Vadd2, Vadd4},
                                                        {Vmin, Vmin2, Vmin4},
                                                        {Vmax, Vmax2, Vmax4},
                                                        {Vsub, Vsub2, Vsub4},
                                                        {Vabsdiff, Vabsdiff2, Vabsdiff4},
                                                        {Unknown, Vavrg2, Vavrg4},
                                                        {Vshl, Unknown, Unknown},
                                                        {Vshr, Unknown, Unknown},
                                                        {Vset, Vset2, Vset4}}};
  const Opcode opcode = d.instruction().opcode;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    const VideoForm form{.operation = static_cast<VideoOperation>(i)};
    const auto& [scalar, halves, bytes] = forms[i];
    if (opcode == scalar) {
      lower_scalar_video(d, form);
      return;
    }
    if (opcode == halves || opcode == bytes) {
      lower_simd_video(d, form, opcode == halves ? 2 : 4);
      return;
    }
  }
  lower_vmad(d);
}

}  // namespace ptxstep::ptx
