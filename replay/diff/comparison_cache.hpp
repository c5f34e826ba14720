#pragma once

#include <functional>
#include <map>

#include "replay/diff/paired_contents.hpp"

namespace ptxstep {

/// The figures of large buffers that have been compared under one tolerance. A buffer that launch
/// after launch leaves alone is then read once, and not once for each.
class ComparisonCache {
 public:
  /// Calls `compute` unless it has been called for the same contents, view and pointers.
  Comparison figures(const PairedContents& contents, const View& view,
                     const BufferMatching& matching, const std::function<Comparison()>& compute);

 private:
  std::map<Digest, Comparison> known_;
};

}  // namespace ptxstep
