#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace ptxstep {

/// A 128-bit XXH3 hash. It detects accidental changes, but is not cryptographic.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool is_null() const { return low == 0 && high == 0; }
  friend auto operator<=>(const Digest&, const Digest&) = default;
};

struct DigestHash {
  std::size_t operator()(const Digest& digest) const { return digest.low; }
};

Digest digest_of(ByteSpan bytes);

/// 32 hexadecimal digits, as `xxhsum -H2` prints them.
std::string to_string(const Digest& digest);
std::optional<Digest> parse_digest(std::string_view text);

/// Hashes a sequence of fields, so that moving a byte from one to the next changes the result.
class DigestBuilder {
 public:
  DigestBuilder& add(ByteSpan field);
  DigestBuilder& add(std::string_view field) { return add(bytes_of(field)); }
  Digest finish() const;

 private:
  std::vector<Digest> fields_;
};

}  // namespace ptxstep
