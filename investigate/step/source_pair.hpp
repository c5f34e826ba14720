#pragma once

#include "investigate/step/inquiry.hpp"
#include "investigate/step/source/source_diff.hpp"

namespace ptxstep {

/// A line of one side's source.
struct SourceLine {
  bool is_in_b = false;
  std::string file;
  std::uint32_t line = 0;

  friend auto operator<=>(const SourceLine&, const SourceLine&) = default;
};

/// The source files of two builds, paired by index. A file that one side lacks is empty there.
struct SourcePair {
  std::vector<SourceFile> a;
  std::vector<SourceFile> b;
  bool is_recorded = false;  ///< Both sources come from the snapshots, and can be built again.

  /// Without a recorded source, reads the files that the line information names, if they still
  /// match it. A path that both sides name can hold only one version, and is left out.
  explicit SourcePair(const Inquiry& inquiry);

  /// Returns the line of the change's first differing token. The side must have the statement.
  SourceLine place_of(const SourceDiff& diff, const SourceChange& change, bool in_b) const;
  /// Whether the preprocessor may have changed the code in ways that these files do not show.
  bool may_hide_changes(const SourceDiff& diff) const;
  bool covers(const Statement& statement, const SourceLine& place) const;
  /// Returns "" for a file read from disk: an untrusted snapshot must not leak it into a report.
  std::string text_at(const SourceLine& place) const;
};

}  // namespace ptxstep
