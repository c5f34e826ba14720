#pragma once

#include <optional>

#include "investigate/step/source/statements.hpp"

namespace ptxstep {

/// A statement that was rewritten, moved, removed or added, given by its index on each side.
struct SourceChange {
  std::optional<std::size_t> a;
  std::optional<std::size_t> b;
};

/// How two versions of some files differ, apart from spacing, comments and renames.
class SourceDiff {
 public:
  /// The files correspond by their order. `symbol` is the second side's kernel, which keeps its
  /// name. Without `symbol`, no renames are undone.
  SourceDiff(std::span<const SourceFile> files_a, std::span<const SourceFile> files_b,
             std::optional<std::string_view> symbol);

  const Statements& a() const { return a_; }
  /// The second side's statements, with renames undone.
  const Statements& b() const { return b_; }
  /// In the order of the text.
  const std::vector<SourceChange>& changes() const { return changes_; }
  /// The statements that did not change.
  const std::vector<SourceChange>& kept() const { return kept_; }

  /// The second side's text of a file, with some of the changes undone.
  std::string text_without(std::size_t file, const std::set<std::size_t>& undone) const;
  /// Returns the statements that a moved statement has crossed.
  std::vector<const Statement*> passed_by(const SourceChange& change) const;
  /// Whether only changes and braces lie between two changes.
  bool share_a_hunk(std::size_t first, std::size_t second) const;

 private:
  struct Row : SourceChange {
    std::optional<std::size_t> change;  // The index of the change that the row belongs to.
  };

  void interleave();
  void pair_braces(bool of_a);
  void pair_alike_rows();
  static void align_hunk(std::span<Row> hunk);
  void sort_changes();
  void add_change(const SourceChange& change, std::size_t row, std::size_t other_row);

  Statements a_;
  Statements b_;
  std::vector<Row> rows_;  // Both sides' statements, in one order.
  std::vector<SourceChange> changes_;
  std::vector<SourceChange> kept_;
};

}  // namespace ptxstep
