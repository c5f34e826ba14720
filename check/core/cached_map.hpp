#pragma once

#include <array>
#include <map>

#include "base/bytes.hpp"

namespace ptxstep::ptx {

constexpr std::uint64_t shadow_page_bytes = 4 * kib;

/// A map with a direct-mapped cache in front, for lookups that are made at every access.
template <typename Value>
class CachedMap {
 public:
  CachedMap() = default;
  CachedMap(const CachedMap&) = delete;
  CachedMap& operator=(const CachedMap&) = delete;

  /// `hint` picks the cache slot, so keys in use together should have different hints. `prepare` is
  /// called for a new value.
  template <typename Prepare>
  Value& at(std::uint64_t key, std::uint64_t hint, const Prepare& prepare) {
    Recent& recent = recent_[hint % recent_.size()];
    if (recent.key != key) {
      recent = {key, &find(key, prepare)};
    }
    return *recent.value;
  }

  std::map<std::uint64_t, Value>& all() { return values_; }
  const std::map<std::uint64_t, Value>& all() const { return values_; }

 private:
  struct Recent {
    std::uint64_t key = UINT64_MAX;
    Value* value = nullptr;
  };

  template <typename Prepare>
  [[gnu::noinline]] Value& find(std::uint64_t key, const Prepare& prepare) {
    const auto [entry, is_new] = values_.try_emplace(key);
    if (is_new) {
      prepare(entry->second);
    }
    return entry->second;
  }

  std::map<std::uint64_t, Value> values_;
  std::array<Recent, 64> recent_;
};

}  // namespace ptxstep::ptx
