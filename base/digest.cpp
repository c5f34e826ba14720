#include "base/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.hpp"

namespace ptxstep {

Digest digest_of(ByteSpan bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.low = hash.low64, .high = hash.high64};
}

std::string to_string(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest.high, digest.low);
}

std::optional<Digest> parse_digest(std::string_view text) {
  if (text.size() != 32) {
    return std::nullopt;
  }
  const auto high = parse_unsigned(fmt::format("0x{}", text.substr(0, 16)));
  const auto low = parse_unsigned(fmt::format("0x{}", text.substr(16)));
  if (!high || !low) {
    return std::nullopt;
  }
  return Digest{.low = *low, .high = *high};
}

DigestBuilder& DigestBuilder::add(ByteSpan field) {
  fields_.push_back(digest_of(field));
  return *this;
}

Digest DigestBuilder::finish() const { return digest_of(std::as_bytes(std::span(fields_))); }

}  // namespace ptxstep
