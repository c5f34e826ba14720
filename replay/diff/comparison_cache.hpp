#pragma once

#include <functional>
#include <map>

#include "replay/diff/paired_contents.hpp"

namespace ptxstep {

/// Caches the comparisons of large buffers under one tolerance, so that a buffer that many launches
/// leave unchanged is read only once.
class ComparisonCache {
 public:
  /// Calls `compute` unless it has been called for the same contents, view and pointers.
  Comparison figures(const PairedContents& contents, const View& view,
                     const BufferMatching& matching, const std::function<Comparison()>& compute);

 private:
  std::map<Digest, Comparison> known_;
};

}  // namespace ptxstep
