#pragma once

#include <memory>
#include <set>

#include "base/finding.hpp"
#include "replay/views/compare.hpp"

// The buffer contents and code that a report keeps, so that the HTML page can show them.

namespace ptxstep {

/// Both sides of a buffer, as they were compared.
struct KeptContents {
  BoundView a;
  Blob b;
  PageRewriter translate{};
  Tolerance tolerance{};
};

/// Limits the time spent drawing buffer contents, and the memory used to keep them.
class ReadingAllowance {
 public:
  /// Charges for `contents`, and returns whether any allowance was left beforehand. The first
  /// contents are therefore always allowed, however large.
  bool take(const KeptContents& contents);

 private:
  std::uint64_t left_ = 8 * gib;
};

/// The code that a launch's findings refer to by line. Only a comparison has a second side.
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
