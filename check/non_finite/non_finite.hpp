#pragma once

#include "check/core/context.hpp"
#include "check/tags/execution.hpp"

namespace ptxstep::ptx {

/// Tests all the lanes of a register, active or not. It has no branches, so it is vectorised.
inline bool may_hold_non_finite_f32(const std::byte* lanes) {
  std::uint32_t carries = 0;
#pragma GCC unroll 8
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    // Only an exponent of all ones carries into the top bit.
    carries |= (read_unaligned<std::uint32_t>(lanes + 4 * lane) & 0x7F80'0000U) + 0x0080'0000U;
  }
  return carries >> 31U != 0;
}

/// Records where each infinity and NaN originated, and reports those that reach the launch's
/// output. Constants and inputs are never blamed, since a mask of -inf is intended.
class NonFiniteOrigins {
 public:
  explicit NonFiniteOrigins(Context& context)
      : code_(context.launch.code), log_(context.log), origins_(1) {}

  /// The lanes in which a result of arithmetic, or of a math call, is not finite.
  static LaneMask lanes_of(const Execution& execution, const ShadowedRegister& result);
  /// For f32 arithmetic on sources with no tags: lanes in which the result equals a source.
  static LaneMask lanes_passed_on(const Execution& execution);
  static LaneMask lanes_of_call(const Execution& execution);
  /// Returns the tag for a non-finite result. `loaded` tags what the instruction read from memory.
  Tag tag_for_arithmetic(const Execution& execution, std::uint64_t result, unsigned lane,
                         Tag loaded);
  /// Returns the tag for a result that only moves or selects bits.
  static Tag tag_for_move(const Execution& execution, const ShadowedRegister& result,
                          unsigned lane);
  /// Returns the tag for a math call's result, or nullopt if the call does not decide the tag.
  std::optional<Tag> tag_for_call(const Execution& execution, unsigned lane);
  /// Returns the tag for the value that an atomic has left in memory.
  Tag tag_for_atomic(const Execution& execution, unsigned lane, std::uint64_t before,
                     std::uint64_t after, Tag stored);

  /// Reports the non-finite values in a tagged word of a buffer.
  void report_output(Tag tag, const Extent& extent, std::uint64_t address, const std::byte* word);

 private:
  struct NonFiniteOrigin {
    ThreadStep step;
    ElementType type = ElementType::F32;
    ElementType present_type = ElementType::F32;  ///< A conversion makes a new record.
    std::uint8_t operand_count = 0;
    std::array<double, 3> operands{};
    double result = 0;
    const MathCall* call = nullptr;
  };

  /// "add.f16 of 64512, 1024", or "logf(0)".
  std::string describe(const NonFiniteOrigin& origin) const;
  Tag add(const NonFiniteOrigin& origin);
  Tag converted(Tag tag, ElementType type);

  const KernelCode& code_;
  FindingLog& log_;
  std::vector<NonFiniteOrigin> origins_;
  std::map<std::uint32_t, Tag> last_origins_;  ///< Each op's latest origin.
  std::map<std::pair<std::uint32_t, ElementType>, Tag> conversions_;
};

}  // namespace ptxstep::ptx
