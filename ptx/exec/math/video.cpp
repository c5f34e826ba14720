#include "ptx/exec/math/video.hpp"

#include <algorithm>
#include <bit>

#include "ptx/exec/math/floating.hpp"
#include "ptx/exec/math/integer.hpp"

// An H100 has no scalar video instructions. ptxas's emulation departs from the ISA in how it
// saturates, merges into .h1, compares with c and extends vmad's operands. This code follows ptxas.

namespace ptxstep::ptx::math {
namespace {

struct VideoField {
  std::uint32_t start = 0;
  std::uint32_t length = 32;
};

VideoField field_of_part(std::uint32_t part) {
  if (part < first_half_part) {
    return {8 * part, 8};
  }
  return part < whole_part ? VideoField{16 * (part - first_half_part), 16} : VideoField{};
}

std::int64_t value_in(std::uint64_t bits, VideoField field, Type type) {
  const std::uint64_t sign = is_signed(type) ? std::uint64_t{1} << (field.length - 1) : 0;
  return static_cast<std::int64_t>((((bits >> field.start) & low_mask(field.length)) ^ sign) -
                                   sign);
}

std::uint64_t with_field(std::uint64_t bits, VideoField field, std::int64_t value) {
  const std::uint64_t mask = low_mask(field.length) << field.start;
  return (bits & ~mask) | ((static_cast<std::uint64_t>(value) << field.start) & mask);
}

std::int64_t clamp_to_bits(std::int64_t value, std::uint32_t length, Type type) {
  const auto greatest = static_cast<std::int64_t>(low_mask(length - (is_signed(type) ? 1 : 0)));
  return std::clamp(value, is_signed(type) ? -greatest - 1 : 0, greatest);
}

std::int64_t operate(VideoOperation operation, std::int64_t a, std::int64_t b, const Modes& modes) {
  const auto count = [&] {
    return modes.variant == wraps_count ? b % 32 : std::min<std::int64_t>(b, 32);
  };
  switch (operation) {
    case VideoOperation::Add:
      return a + b;
    case VideoOperation::Minimum:
      return std::min(a, b);
    case VideoOperation::Maximum:
      return std::max(a, b);
    case VideoOperation::Subtract:
      return a - b;
    case VideoOperation::AbsoluteDifference:
      return std::max(a - b, b - a);
    case VideoOperation::Average:
      return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case VideoOperation::ShiftLeft:
      return a << count();
    case VideoOperation::ShiftRight:
      return a >> count();
    case VideoOperation::Compare: {
      const std::uint8_t unequal = a < b ? if_less : if_greater;
      return (modes.variant & (a == b ? if_equal : unequal)) != 0 ? 1 : 0;
    }
    default:
      return a;
  }
}

std::int64_t saturate_scalar(std::int64_t value, const VideoForm& form, Type type) {
  const std::uint32_t length = field_of_part(form.result_part).length;
  if (form.operation == VideoOperation::ShiftLeft || form.operation == VideoOperation::ShiftRight) {
    return clamp_to_bits(value_in(static_cast<std::uint64_t>(value), {0, 34}, Type::S64), 32, type);
  }
  if (length < 32) {
    return clamp_to_bits(value < 0 ? INT64_MAX : value, length, type);
  }
  return is_signed(type) ? clamp_to_bits(value, length, type) : std::max<std::int64_t>(value, 0);
}

std::int64_t second_operation(std::int64_t value, std::uint64_t c, const VideoForm& form,
                              const Modes& modes) {
  using enum VideoOperation;
  if (form.second == Add) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(value) + c);
  }
  if (form.operation == Add || form.operation == Subtract ||
      (form.operation == ShiftLeft && modes.saturate)) {
    value = value_in(static_cast<std::uint64_t>(value), {}, Type::S32);
  }
  const Type type = form.operation == Compare ? modes.source_type : modes.type;
  const std::int64_t other = value_in(c, {}, type);
  if (value < 0 && !is_signed(type)) {
    return form.second == Minimum ? other : value;
  }
  return operate(form.second, value, other, modes);
}

}  // namespace

std::uint64_t scalar_video(const Sources& in, const Modes& modes) {
  const auto form = std::bit_cast<VideoForm>(in.d);
  std::int64_t result =
      operate(form.operation, value_in(in.a, field_of_part(form.a_part), modes.source_type),
              value_in(in.b, field_of_part(form.b_part), form.b_type), modes);
  result = modes.saturate ? saturate_scalar(result, form, modes.type) : result;
  result = second_operation(result, in.c, form, modes);
  const bool is_high_half = form.result_part == first_half_part + 1;
  return with_field(in.c, field_of_part(form.result_part), is_high_half ? result >> 16 : result);
}

std::uint64_t video_multiply_add(const Sources& in, const Modes& modes) {
  const auto form = std::bit_cast<VideoForm>(in.d);
  const auto factor = [](std::uint64_t bits, std::uint32_t part, Type type) {
    return value_in(bits, field_of_part(part), part == whole_part ? Type::S32 : type);
  };
  const std::int64_t product =
      factor(in.a, form.a_part, modes.source_type) * factor(in.b, form.b_part, form.b_type);
  const std::int64_t addend = value_in(in.c, {}, Type::S32);
  const std::int64_t sum = ((modes.variant & negates_product) != 0 ? -product : product) +
                           ((modes.variant & negates_addend) != 0 ? -addend : addend) +
                           ((modes.variant & adds_one) != 0 ? 1 : 0);
  const bool has_sign = is_signed(modes.source_type) || is_signed(form.b_type) ||
                        (modes.variant & (negates_product | negates_addend)) != 0;
  const std::int64_t scaled =
      has_sign ? sum >> modes.count
               : static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) >> modes.count);
  return static_cast<std::uint64_t>(
      modes.saturate ? clamp_to_bits(scaled, 32, has_sign ? Type::S32 : Type::U32) : scaled);
}

std::uint64_t simd_video(const Sources& in, const Modes& modes) {
  const auto form = std::bit_cast<VideoForm>(in.d);
  const std::uint32_t length = 32U / modes.count;
  std::uint64_t result = in.c;
  for (std::uint32_t i = 0; i < modes.count; ++i) {
    if (((form.result_part >> i) & 1U) == 0) {
      continue;
    }
    const auto element = [&](std::uint32_t selectors, Type type) {
      return value_in(in.b << 32 | in.a, {((selectors >> (4 * i)) & 15U) * length, length}, type);
    };
    std::int64_t value = operate(form.operation, element(form.a_part, modes.source_type),
                                 element(form.b_part, form.b_type), modes);
    value = modes.saturate ? clamp_to_bits(value, length, modes.type) : value;
    result = form.second == VideoOperation::Add ? result + static_cast<std::uint64_t>(value)
                                                : with_field(result, {i * length, length}, value);
  }
  return result;
}

}  // namespace ptxstep::ptx::math
