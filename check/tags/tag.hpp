#pragma once

#include <cstdint>

namespace ptxstep::ptx {

/// A value's shadow state: which of its bytes were never written, and where it came from. The
/// number indexes a record kept by the checker for the tag's kind, and 0 means no record.
class Tag {
 public:
  enum class Kind : std::uint8_t { None, Pointer, Unwritten, NonFinite };
  static constexpr std::uint32_t max_numbers = 1U << 22;
  static constexpr std::uint32_t all_bytes = 0xFF;

  constexpr Tag() = default;
  constexpr Tag(Kind kind, std::uint32_t number, std::uint32_t unwritten_bytes = 0)
      : bits_(static_cast<std::uint32_t>(kind) << 30 | number << 8 | unwritten_bytes) {}

  constexpr Kind kind() const { return static_cast<Kind>(bits_ >> 30); }
  constexpr std::uint32_t number() const { return (bits_ >> 8) % max_numbers; }
  /// One bit for each byte, the lowest byte first.
  constexpr std::uint32_t unwritten_bytes() const { return bits_ & all_bytes; }
  /// The number of the record of the read that found the value unwritten, or 0 if there is none.
  constexpr std::uint32_t unwritten_origin() const {
    return kind() == Kind::Unwritten ? number() : 0;
  }
  constexpr Tag with_unwritten_bytes(std::uint32_t bytes) const {
    return bytes == 0 && kind() == Kind::Unwritten ? Tag() : Tag(kind(), number(), bytes);
  }

  constexpr explicit operator bool() const { return bits_ != 0; }
  friend constexpr bool operator==(Tag, Tag) = default;

 private:
  std::uint32_t bits_ = 0;
};

constexpr Tag unwritten_word(Tag::Kind::Unwritten, 0, 0xF);
/// A value computed from pointers that points into no single buffer, such as their difference.
constexpr Tag mixed_pointer(Tag::Kind::Pointer, 0);

constexpr std::uint32_t low_bits(std::uint32_t count) { return (1U << count) - 1; }

}  // namespace ptxstep::ptx
