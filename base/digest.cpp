#include "base/digest.hpp"

#define XXH_INLINE_ALL
#ifdef __x86_64__
// These are the macros with which xxHash's own dispatcher enables the AVX2 loops.
#include <immintrin.h>
#define XXH_X86DISPATCH
#define XXH_DISPATCH_AVX2 1
#define XXH_TARGET_AVX2 __attribute__((target("avx2")))
#endif
#include <xxhash.h>

#include "base/text.hpp"

namespace ptxstep {

namespace {

// The AVX2 loops are not a stable interface, so they are used only with known xxHash releases.
#if defined(__x86_64__) && XXH_VERSION_NUMBER >= 801 && XXH_VERSION_NUMBER <= 803
[[gnu::target("avx2"), gnu::flatten]] XXH128_hash_t hash_long_in_avx2(ByteSpan bytes) {
  return XXH3_hashLong_128b_internal(bytes.data(), bytes.size(), XXH3_kSecret, sizeof(XXH3_kSecret),
#if XXH_VERSION_NUMBER == 801
                                     XXH3_accumulate_512_avx2,
#else
                                     XXH3_accumulate_avx2,
#endif
                                     XXH3_scrambleAcc_avx2);
}

XXH128_hash_t hash_bytes(ByteSpan bytes) {
  return bytes.size() >= kib && __builtin_cpu_supports("avx2")
             ? hash_long_in_avx2(bytes)
             : XXH3_128bits(bytes.data(), bytes.size());
}
#else
XXH128_hash_t hash_bytes(ByteSpan bytes) { return XXH3_128bits(bytes.data(), bytes.size()); }
#endif

}  // namespace

Digest digest_of(ByteSpan bytes) {
  const XXH128_hash_t hash = hash_bytes(bytes);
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
