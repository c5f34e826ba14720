#pragma once

#include <map>
#include <memory>

#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Caches a value for each Code object. It does not keep the code alive, and prunes dead entries.
template <typename Value>
class CodeCache {
 public:
  template <typename Make>
  Value& get(const std::shared_ptr<const Code>& code, const Make& make) {
    if (const auto found = values_.find(code); found != values_.end()) {
      return found->second;
    }
    if (values_.size() > 2 * live_count_) {
      std::erase_if(values_, [](const auto& entry) { return entry.first.expired(); });
      live_count_ = values_.size();
    }
    return values_.emplace(code, make()).first->second;
  }

 private:
  std::map<std::weak_ptr<const Code>, Value, std::owner_less<>> values_;
  std::size_t live_count_ = 0;  ///< The number of entries after the last pruning.
};

}  // namespace ptxstep
