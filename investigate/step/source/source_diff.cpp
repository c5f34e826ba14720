#include "investigate/step/source/source_diff.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "investigate/step/source/renames.hpp"
#include "investigate/step/source/subsequence.hpp"

namespace ptxstep {
namespace {

/// Matches the statements between `begin` and `end` on each side: only the braces if `of_braces`,
/// and otherwise all but the braces.
IndexPairs match_statements(const Statements& a, const Statements& b,
                            std::pair<std::size_t, std::size_t> begin,
                            std::pair<std::size_t, std::size_t> end, bool of_braces) {
  struct Chosen {
    std::vector<std::size_t> places;
    std::vector<std::string> keys;
  };
  const auto choose = [&](const Statements& all, std::size_t from, std::size_t to) {
    Chosen chosen;
    for (std::size_t i = from; i < to; ++i) {
      if (all[i].is_brace() == of_braces) {
        chosen.places.push_back(i);
        chosen.keys.push_back(all[i].key());
      }
    }
    return chosen;
  };
  const Chosen of_a = choose(a, begin.first, end.first);
  const Chosen of_b = choose(b, begin.second, end.second);
  IndexPairs pairs = common_subsequence(of_a.keys, of_b.keys);
  for (auto& [i, j] : pairs) {
    i = of_a.places[i];
    j = of_b.places[j];
  }
  return pairs;
}

/// Braces all look alike and would mislead the match, so they are matched last. The final pair is a
/// sentinel that holds the two sizes.
IndexPairs unchanged_statements(const Statements& a, const Statements& b) {
  IndexPairs anchors = match_statements(a, b, {0, 0}, {a.size(), b.size()}, false);
  anchors.emplace_back(a.size(), b.size());
  IndexPairs all;
  std::pair<std::size_t, std::size_t> next;
  for (const auto& anchor : anchors) {
    std::ranges::copy(match_statements(a, b, next, anchor, true), std::back_inserter(all));
    all.push_back(anchor);
    next = {anchor.first + 1, anchor.second + 1};
  }
  return all;
}

/// Scores up to 1 for shared tokens, plus 1 for the same assigned names or the same first word.
double likeness_of(const Statement& a, const Statement& b) {
  std::multiset<std::string_view> tokens;
  for (const SourceToken& token : a.tokens) {
    tokens.insert(token.text);
  }
  double shared = 0;
  for (const SourceToken& token : b.tokens) {
    shared += tokens.extract(token.text).empty() ? 0 : 2;
  }
  const bool assigns = a.assignment() != a.tokens.size() && b.assignment() != b.tokens.size();
  const bool has_same_job = assigns || a.is_directive() ? a.written_names() == b.written_names()
                                                        : a.tokens[0].text == b.tokens[0].text;
  return shared / static_cast<double>(a.tokens.size() + b.tokens.size()) + (has_same_job ? 1 : 0);
}

}  // namespace

SourceDiff::SourceDiff(std::span<const SourceFile> files_a, std::span<const SourceFile> files_b,
                       std::optional<std::string_view> symbol)
    : a_(split_statements(files_a)), b_(split_statements(files_b)) {
  if (symbol) {
    undo_renames(a_, b_, *symbol);
  }
  interleave();
  pair_braces(true);
  pair_braces(false);
  pair_alike_rows();
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    if (!rows_[row].change && !(rows_[row].a && rows_[row].b)) {
      add_change(rows_[row], row, row);
    }
  }
  for (auto begin = rows_.begin(); begin != rows_.end();) {
    const auto end = std::find_if(begin, rows_.end(), [](const Row& row) { return !row.change; });
    align_hunk({begin, end});
    begin = end == rows_.end() ? end : end + 1;
  }
  sort_changes();
}

/// Puts each rewritten statement beside its old form, so that undoing it does not move it.
void SourceDiff::align_hunk(std::span<Row> hunk) {
  std::array<std::vector<Row>, 2> rows;
  std::array<std::vector<std::string>, 2> keys;
  for (const Row& row : hunk) {
    rows.at(row.a ? 0 : 1).push_back(row);
    keys.at(row.a ? 0 : 1).push_back(std::to_string(*row.change));
  }
  IndexPairs rewritten = common_subsequence(keys[0], keys[1]);
  rewritten.emplace_back(rows[0].size(), rows[1].size());
  auto next = hunk.begin();
  std::size_t i = 0;
  std::size_t j = 0;
  for (const auto& [in_a, in_b] : rewritten) {
    while (i < in_a) {
      *next++ = rows[0][i++];
    }
    while (j < in_b) {
      *next++ = rows[1][j++];
    }
    if (next != hunk.end()) {
      *next++ = rows[0][i++];
      *next++ = rows[1][j++];
    }
  }
}

void SourceDiff::sort_changes() {
  const std::vector<SourceChange> unsorted = std::exchange(changes_, {});
  std::map<std::size_t, std::size_t> places;
  for (Row& row : rows_) {
    if (row.change) {
      if (places.emplace(*row.change, changes_.size()).second) {
        changes_.push_back(unsorted[*row.change]);
      }
      row.change = places.at(*row.change);
    }
  }
}

void SourceDiff::interleave() {
  std::size_t i = 0;
  std::size_t j = 0;
  for (const auto& [in_a, in_b] : unchanged_statements(a_, b_)) {
    // Alternate the sides, so that nearby rows are likely to be versions of one statement.
    while (i < in_a || j < in_b) {
      if (i < in_a) {
        rows_.push_back({{.a = i++}});
      }
      if (j < in_b) {
        rows_.push_back({{.b = j++}});
      }
    }
    if (i < a_.size()) {
      kept_.push_back({i++, j++});
      rows_.push_back({kept_.back()});
    }
  }
}

void SourceDiff::add_change(const SourceChange& change, std::size_t row, std::size_t other_row) {
  rows_[row].change = rows_[other_row].change = changes_.size();
  changes_.push_back(change);
}

/// Makes one change of each added or removed pair of braces, since neither compiles alone.
void SourceDiff::pair_braces(bool of_a) {
  std::vector<std::size_t> open;
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    if (of_a ? rows_[row].b : rows_[row].a) {
      continue;
    }
    const Statement& statement = of_a ? a_[*rows_[row].a] : b_[*rows_[row].b];
    if (statement.is("{")) {
      open.push_back(row);
    } else if (statement.is("}") && !open.empty()) {
      add_change(rows_[open.back()], open.back(), row);
      open.pop_back();
    }
  }
}

void SourceDiff::pair_alike_rows() {
  constexpr double min_likeness = 0.7;
  constexpr std::size_t farthest = 256;
  std::vector<std::tuple<double, std::size_t, std::size_t>> offers;
  for (std::size_t old = 0; old < rows_.size(); ++old) {
    const std::size_t end = rows_[old].b ? 0 : std::min(rows_.size(), old + farthest);
    for (std::size_t row = old - std::min(old, farthest); row < end; ++row) {
      if (rows_[row].a || a_[*rows_[old].a].file != b_[*rows_[row].b].file) {
        continue;
      }
      const double likeness = likeness_of(a_[*rows_[old].a], b_[*rows_[row].b]);
      const auto distance = static_cast<double>(std::max(old, row) - std::min(old, row));
      if (likeness >= min_likeness) {
        offers.emplace_back(distance / farthest - likeness, old, row);
      }
    }
  }
  std::ranges::sort(offers);
  for (const auto& [cost, old, row] : offers) {
    if (!rows_[old].change && !rows_[row].change) {
      add_change({rows_[old].a, rows_[row].b}, old, row);
    }
  }
}

std::string SourceDiff::text_without(std::size_t file, const std::set<std::size_t>& undone) const {
  std::string text;
  for (const Row& row : rows_) {
    const bool takes_a = row.change && undone.contains(*row.change);
    const std::optional<std::size_t> index = takes_a ? row.a : row.b;
    if (index && (takes_a ? a_ : b_)[*index].file == file) {
      for (const SourceToken& token : (takes_a ? a_ : b_)[*index].tokens) {
        text += token.follows_space ? " " + token.text : token.text;
      }
      text += '\n';
    }
  }
  return text;
}

std::vector<const Statement*> SourceDiff::passed_by(const SourceChange& change) const {
  const auto old = std::ranges::find(rows_, change.a, &Row::a);
  const auto renewed = std::ranges::find(rows_, change.b, &Row::b);
  // A statement was passed only if it is before this one in one version and after it in the other.
  const auto is_passed = [&](const Row& row) {
    const SourceChange& other = row.change ? changes_[*row.change] : row;
    return other.a && other.b && (other.a < change.a) != (other.b < change.b);
  };
  std::vector<const Statement*> passed;
  for (auto row = std::min(old, renewed) + 1; row < std::max(old, renewed); ++row) {
    if (is_passed(*row)) {
      passed.push_back(row->a ? &a_[*row->a] : &b_[*row->b]);
    }
  }
  return passed;
}

bool SourceDiff::share_a_hunk(std::size_t first, std::size_t second) const {
  std::set<std::size_t> hunk;
  for (const Row& row : rows_) {
    if (row.change) {
      hunk.insert(*row.change);
    } else if (!a_[*row.a].is_brace()) {
      hunk.clear();
    }
    if (hunk.contains(first) && hunk.contains(second)) {
      return true;
    }
  }
  return false;
}

}  // namespace ptxstep
