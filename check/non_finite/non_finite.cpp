#include "check/non_finite/non_finite.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "ptx/ir/value_text.hpp"
#include "ptx/warp/lane_values.hpp"

namespace ptxstep::ptx {
namespace {

template <typename T>
LaneMask find_lanes_with_all(const std::byte* start, T exponent) {
  const LaneValues<T> values(start);
  LaneMask found = 0;
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    found |= lane_bits<LaneMask>[lane] &
             (0U - static_cast<LaneMask>((values[lane] & exponent) == exponent));
  }
  return found;
}

template <typename T>
PTXSTEP_WIDE_VECTORS LaneMask find_lanes_widely(const std::byte* start, T exponent) {
  return find_lanes_with_all(start, exponent);
}

template <typename T>
LaneMask lanes_with_all(const std::byte* start, T exponent) {
  static const auto find = has_wide_vectors() ? find_lanes_widely<T> : find_lanes_with_all<T>;
  return find(start, exponent);
}

Tag non_finite_in(Tag tag) { return tag.kind() == Tag::Kind::NonFinite ? tag : Tag(); }

/// Returns source `i`'s value. For a packed operand, that is the half at bit `shift`.
double operand_value(const Execution& execution, std::size_t i, unsigned lane, unsigned shift) {
  const Type type = execution.rule->sources[i].type;
  const ElementType element = element_type_of(type).value();
  return real_value(execution.source(i, lane) >> (size_of(element) == width_of(type) ? 0 : shift),
                    element);
}

}  // namespace

LaneMask NonFiniteOrigins::lanes_of(const Execution& execution, const ShadowedRegister& result) {
  const ElementType type = *execution.rule->arithmetic;
  const std::byte* start = execution.registers.at(result.slot);
  if (result.type == Type::F32x2) {
    constexpr std::uint64_t low = 0x7F80'0000;
    return execution.lanes & (lanes_with_all(start, low) | lanes_with_all(start, low << 32));
  }
  if (result.width < (type == ElementType::F32 ? 4 : 2) ||
      (result.width == 8) != (type == ElementType::F64)) {
    return 0;
  }
  if (type == ElementType::F64) {
    return execution.lanes & lanes_with_all<std::uint64_t>(start, 0x7FF0'0000'0000'0000);
  }
  if (type == ElementType::F32) {
    return execution.lanes & lanes_with_all<std::uint32_t>(start, 0x7F80'0000);
  }
  const std::uint32_t exponent = type == ElementType::BF16 ? 0x7F80 : 0x7C00;
  return execution.lanes & (lanes_with_all(start, exponent) |
                            (result.width == 4 ? lanes_with_all(start, exponent << 16) : 0));
}

LaneMask NonFiniteOrigins::lanes_passed_on(const Execution& execution) {
  const Rule& rule = *execution.rule;
  if (rule.shortcut.kind != Shortcut::Kind::Float32) {
    return 0;
  }
  const LaneValues<std::uint32_t> results(execution.registers.at(rule.shortcut.result_slot));
  LaneMask same = 0;
  for (const ShadowedRegister& source : rule.sources) {
    if (source.type == Type::F32 && !source.overwritten_by) {
      const LaneValues<std::uint32_t> values(execution.registers.at(source.slot));
      for (std::size_t lane = 0; lane < warp_size; ++lane) {
        same |= lane_bits<LaneMask>[lane] & (values[lane] == results[lane] ? all_lanes : 0);
      }
    }
  }
  return same;
}

LaneMask NonFiniteOrigins::lanes_of_call(const Execution& execution) {
  const MathCall& call = *execution.rule->math_call;
  const ShadowedRegister& result = execution.rule->results.front();
  const std::byte* start = execution.registers.at(result.slot);
  const std::uint32_t exponent = call.gives_upper_half ? 0x7FF0'0000 : 0x7F80'0000;
  return execution.lanes &
         (result.width == 8 ? lanes_with_all<std::uint64_t>(start, 0x7FF0'0000'0000'0000)
                            : lanes_with_all(start, exponent));
}

std::optional<Tag> NonFiniteOrigins::tag_for_call(const Execution& execution, unsigned lane) {
  const Rule& rule = *execution.rule;
  const MathCall& call = *rule.math_call;
  const std::uint64_t bits = execution.value_of(rule.results.front(), lane);
  if (call.chosen_when &&
      *call.chosen_when != (execution.source(rule.sources.size() - 1, lane) != 0)) {
    return std::nullopt;
  }
  if (call.has_constant_arguments) {
    return Tag();
  }
  NonFiniteOrigin origin{execution.thread(lane), call.type, call.type};
  origin.result = real_value(call.gives_upper_half ? bits << 32 : bits, call.type);
  origin.call = &call;
  if (call.line_pc && origin.step.users_pc() == origin.step.pc) {
    origin.step.users_call = *call.line_pc;
  }
  for (const MathCall::Argument& argument : call.arguments) {
    const auto source = std::ranges::find(rule.sources, argument.slot, &ShadowedRegister::slot);
    const double value = real_value(
        source != rule.sources.end()
            ? execution.source(static_cast<std::size_t>(source - rule.sources.begin()), lane)
            : execution.registers.get_bits(argument.slot, lane,
                                           argument.type == ElementType::F64 ? 8 : 4),
        argument.type);
    if (!std::isfinite(value)) {
      const Tag inherited =
          argument.shadow ? non_finite_in(execution.shadows->at(*argument.shadow, lane)) : Tag();
      if (inherited || std::isnan(value) || !std::isnan(origin.result)) {
        return converted(inherited, call.type);
      }
    }
    if (origin.operand_count < origin.operands.size()) {
      origin.operands[origin.operand_count++] = value < 0 ? value / argument.scale : value;
    }
  }
  return add(origin);
}

Tag NonFiniteOrigins::add(const NonFiniteOrigin& origin) {
  // When records run short, an op reuses its last origin.
  constexpr std::size_t max_origins = 256 * kib;
  Tag& last = last_origins_[origin.step.pc];
  if (origins_.size() < (last ? max_origins : Tag::max_numbers)) {
    last = {Tag::Kind::NonFinite, static_cast<std::uint32_t>(origins_.size())};
    origins_.push_back(origin);
  }
  return last;
}

Tag NonFiniteOrigins::converted(Tag tag, ElementType type) {
  if (!tag || origins_[tag.number()].present_type == type || origins_.size() == Tag::max_numbers) {
    return tag;
  }
  const auto [entry, is_new] = conversions_.try_emplace(
      {tag.number(), type}, Tag::Kind::NonFinite, static_cast<std::uint32_t>(origins_.size()));
  if (is_new) {
    NonFiniteOrigin copy = origins_[tag.number()];
    copy.present_type = type;
    origins_.push_back(copy);
  }
  return entry->second;
}

Tag NonFiniteOrigins::tag_for_arithmetic(const Execution& execution, std::uint64_t result,
                                         unsigned lane, Tag loaded) {
  const Rule& rule = *execution.rule;
  const ElementType type = *rule.arithmetic;
  const bool mixes_lanes = rule.kind == Rule::Kind::Matrix;
  NonFiniteOrigin origin{execution.thread(lane), type, type};
  origin.result = register_value(result, rule.results.front().width, type);
  const unsigned shift = shift_to_worse_half(result, rule.results.front().width, type);
  Tag inherited = non_finite_in(loaded);
  bool has_nan = false;
  bool has_infinity = false;
  for (std::size_t i = 0; i < rule.sources.size(); ++i) {
    const ShadowedRegister& source = rule.sources[i];
    if (mixes_lanes) {
      for (const unsigned other : Lanes(inherited ? 0 : execution.shadows->tagged(source.index))) {
        inherited = inherited ? inherited : non_finite_in(execution.source_tag(i, other));
      }
    } else if (is_float(source.type)) {
      const double value = operand_value(execution, i, lane, shift);
      has_nan = has_nan || std::isnan(value);
      has_infinity = has_infinity || std::isinf(value);
      inherited = inherited || std::isfinite(value) ? inherited
                                                    : non_finite_in(execution.source_tag(i, lane));
      if (origin.operand_count < origin.operands.size()) {
        origin.operands[origin.operand_count++] = value;
      }
    }
  }
  if (inherited || has_nan ||
      (!std::isnan(origin.result) && (has_infinity || rule.has_infinite_constant))) {
    return converted(inherited, type);
  }
  return add(origin);
}

Tag NonFiniteOrigins::tag_for_move(const Execution& execution, const ShadowedRegister& result,
                                   unsigned lane) {
  const Rule& rule = *execution.rule;
  for (std::size_t i = 0; i < rule.sources.size(); ++i) {
    const Tag tag = non_finite_in(execution.source_tag(i, lane));
    const bool is_chosen =
        !rule.selects || execution.source(i, lane) == execution.value_of(result, lane);
    if (tag && is_chosen && result.width != 0) {
      return tag;
    }
  }
  return {};
}

Tag NonFiniteOrigins::tag_for_atomic(const Execution& execution, unsigned lane,
                                     std::uint64_t before, std::uint64_t after, Tag stored) {
  const Rule& rule = *execution.rule;
  const ElementType type = *rule.arithmetic;
  const std::uint32_t width = width_of(execution.op().modes.type);
  if (std::isfinite(register_value(after, width, type))) {
    return {};
  }
  after = rule.sources.empty() ? after : add_bits(before, execution.source(0, lane), width, type);
  const unsigned shift = shift_to_worse_half(after, width, type);
  const double old = real_value(before >> shift, type);
  const double term =
      rule.sources.empty() ? 0 : real_value(execution.source(0, lane) >> shift, type);
  const double sum = register_value(after, width, type);
  if (std::isfinite(sum) || non_finite_in(stored) || !std::isfinite(old)) {
    return std::isfinite(sum) ? Tag() : non_finite_in(stored);
  }
  if (!std::isfinite(term)) {
    return non_finite_in(execution.source_tag(0, lane));
  }
  return add({execution.thread(lane), type, type, 2, {old, term}, sum});
}

std::string NonFiniteOrigins::describe(const NonFiniteOrigin& origin) const {
  std::vector<std::string> values;
  for (const double operand : std::span(origin.operands).first(origin.operand_count)) {
    values.push_back(format_real(operand, origin.type));
  }
  const std::string operands = values.empty() ? "its operands" : join(values, ", ");
  if (origin.call == nullptr) {
    return fmt::format("{} of {}", code_.opcode_at(origin.step.pc), operands);
  }
  return origin.call->name.empty() ? "an inlined math function of " + operands
                                   : fmt::format("{}({})", origin.call->name, operands);
}

void NonFiniteOrigins::report_output(Tag tag, const Extent& extent, std::uint64_t address,
                                     const std::byte* word) {
  const NonFiniteOrigin& origin = origins_[tag.number()];
  const std::uint64_t size = size_of(origin.present_type);
  for (std::uint64_t at = 0; at < 4 && address % size == 0 && extent.holds(address + at, size);
       at += size) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, word + at, size);
    const double value = real_value(bits, origin.present_type);
    FindingLog::Entry* entry = std::isfinite(value) || (tag.unwritten_bytes() >> at & 1U) != 0
                                   ? nullptr
                                   : log_.add(FindingKind::Nan, origin.step, "");
    if (entry == nullptr) {
      continue;
    }
    const bool follows_infinity =
        std::ranges::any_of(origin.operands, [](double operand) { return std::isinf(operand); });
    entry->explain = Explain::Values;
    entry->finding.message = fmt::format(
        "{} gives {} in {}, which reaches {}{}{}", describe(origin),
        format_real(origin.result, origin.type), to_string(origin.type),
        extent.locate(entry->finding, address + at, size),
        std::isnan(value) && !std::isnan(origin.result) ? " as a NaN" : "",
        follows_infinity ? "; the infinity is a constant, or was in the launch's inputs" : "");
  }
}

}  // namespace ptxstep::ptx
