#pragma once

#include <memory>
#include <set>

#include "base/finding.hpp"
#include "replay/views/compare.hpp"

// What a report keeps beside its figures, so that a page can show the values and the code.

namespace ptxstep {

/// Both sides of a buffer, as they were compared.
struct KeptContents {
  BoundView a;
  Blob b;
  PageRewriter translate{};
  Tolerance tolerance{};
};

/// Bounds the time that drawing contents takes, and the room that keeping them does.
class ReadingAllowance {
 public:
  /// Whether any was left. So the first contents are always allowed, however large.
  bool take(const KeptContents& contents);

 private:
  std::uint64_t left_ = 8 * gib;
};

/// The code that a launch's findings give lines of. Only a comparison has a second side.
class LaunchCode {
 public:
  std::shared_ptr<const Code> first;
  std::shared_ptr<const Code> second;

  void place_in_second(const Finding& finding) { in_second_.insert(lines_of(finding)); }
  const Code* of(const Finding& finding) const {
    return (second && in_second_.contains(lines_of(finding)) ? second : first).get();
  }

 private:
  using Lines = std::pair<std::uint32_t, std::uint32_t>;
  static Lines lines_of(const Finding& finding) {
    return {finding.line.value_or(0), finding.ptx_line.value_or(0)};
  }

  std::set<Lines> in_second_;
};

}  // namespace ptxstep
