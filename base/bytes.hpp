#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace ptxstep {

static_assert(std::endian::native == std::endian::little, "device memory is read in place");

using Bytes = std::vector<std::byte>;
using ByteSpan = std::span<const std::byte>;
using MutableByteSpan = std::span<std::byte>;

inline ByteSpan bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes to_bytes(ByteSpan bytes) { return {bytes.begin(), bytes.end()}; }

/// Whether [offset, offset + size) lies within `total` bytes, without overflowing.
constexpr bool fits_within(std::uint64_t offset, std::uint64_t size, std::uint64_t total) {
  return offset <= total && size <= total - offset;
}

/// Reads a value at any alignment. Callers check untrusted offsets first, to name the cause.
template <typename T>
T load(ByteSpan bytes, std::size_t offset = 0) {
  if (!fits_within(offset, sizeof(T), bytes.size())) {
    throw InternalError("read past the end of a byte range");
  }
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <typename T>
void store(MutableByteSpan bytes, std::size_t offset, const T& value) {
  if (!fits_within(offset, sizeof(T), bytes.size())) {
    throw InternalError("write past the end of a byte range");
  }
  std::memcpy(bytes.data() + offset, &value, sizeof(T));
}

inline bool is_all_zero(ByteSpan bytes) {
  return bytes.empty() || (bytes[0] == std::byte{0} &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) {
  return divide_up(value, alignment) * alignment;
}

constexpr std::uint64_t align_down(std::uint64_t value, std::uint64_t alignment) {
  return value - value % alignment;
}

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = 1024 * kib;
constexpr std::uint64_t gib = 1024 * mib;

}  // namespace ptxstep
