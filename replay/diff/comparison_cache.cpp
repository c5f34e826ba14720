#include "replay/diff/comparison_cache.hpp"

#include <array>

namespace ptxstep {

Comparison ComparisonCache::figures(const PairedContents& contents, const View& view,
                                    const BufferMatching& matching,
                                    const std::function<Comparison()>& compute) {
  // A sparse view's figures depend on its index buffers too.
  if (contents.a.size() < mib || view.is_sparse()) {
    return compute();
  }
  const std::array parts{contents.a.digest(), contents.b.digest(),
                         digest_of(bytes_of(to_string(view))),
                         contents.translate ? matching.translation_digest() : Digest{}};
  const Digest key = digest_of(std::as_bytes(std::span(parts)));
  const auto found = known_.find(key);
  return found != known_.end() ? found->second : known_.emplace(key, compute()).first->second;
}

}  // namespace ptxstep
