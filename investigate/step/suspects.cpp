#include "investigate/step/suspects.hpp"

#include <algorithm>

#include "investigate/step/describe.hpp"
#include "investigate/step/places.hpp"
#include "investigate/step/source/dependence.hpp"
#include "investigate/step/untraced.hpp"

namespace ptxstep {
namespace {

/// Some statements of each side.
struct StatementSets {
  std::set<std::size_t> a;
  std::set<std::size_t> b;

  bool holds(const SourceChange& change) const {
    return (change.a && a.contains(*change.a)) || (change.b && b.contains(*change.b));
  }
};

std::set<SourceLine> lines_of_steps(const Pairing& sides, const FirstDifferences& found,
                                    bool only_first) {
  std::set<SourceLine> lines;
  for (const bool in_b : {false, true}) {
    const Timeline& side = in_b ? sides.b : sides.a;
    const UniqueSteps& steps = in_b ? found.b : found.a;
    for (const ValueRef& value : steps.first) {
      lines.insert(place_of_site(sides, in_b, origin_to_blame(side, value.event)));
    }
    for (auto each = steps.all.begin(); each != steps.all.end() && !only_first; ++each) {
      lines.insert(place_of_site(sides, in_b, each->second));
    }
  }
  return lines;
}

/// Returns the statements on these lines, and their counterparts on the other side. Where a
/// statement was added or removed, the differing steps may be on that other side.
StatementSets statements_at(const std::set<SourceLine>& lines, const SourcePair& sources,
                            const SourceDiff& diff) {
  StatementSets found;
  for (const std::vector<SourceChange>* all : {&diff.kept(), &diff.changes()}) {
    for (const SourceChange& each : *all) {
      const bool is_there = std::ranges::any_of(lines, [&](const SourceLine& line) {
        const std::optional<std::size_t> index = line.is_in_b ? each.b : each.a;
        return index && sources.covers((line.is_in_b ? diff.b() : diff.a())[*index], line);
      });
      if (is_there && each.a) {
        found.a.insert(*each.a);
      }
      if (is_there && each.b) {
        found.b.insert(*each.b);
      }
    }
  }
  return found;
}

void add_line(std::vector<SourceLine>& lines, const Pairing& sides, SourceLine line) {
  const auto is_same = [&](const SourceLine& known) {
    return known == line ||
           (!known.is_in_b && line.is_in_b && sides.lines().correspond(known.line, line.line));
  };
  if (line.line != 0 && std::ranges::none_of(lines, is_same)) {
    lines.push_back(std::move(line));
  }
}

/// Returns the lines whose instructions and constants match no line of the other build.
std::vector<SourceLine> lines_with_new_code(const Pairing& sides) {
  std::map<SourceLine, std::multiset<std::string>> code;
  for (const bool in_b : {false, true}) {
    for (const ptx::TraceSite& site : (in_b ? sides.b : sides.a).kernel().sites()) {
      std::string text = site.form;
      for (const ptx::ConstantUse& constant : site.uses->constants) {
        text += fmt::format(" {}", constant.bits);
      }
      if (!site.origin.in_toolkit && site.role != ptx::Role::Parameter) {
        code[place_of_site(sides, in_b, site.origin)].insert(std::move(text));
      }
    }
  }
  std::set<std::pair<bool, std::multiset<std::string>>> known;
  for (const auto& [line, texts] : code) {
    known.emplace(line.is_in_b, texts);
  }
  std::vector<SourceLine> lines;
  for (const auto& [line, texts] : code) {
    if (!known.contains({!line.is_in_b, texts})) {
      lines.push_back(line);
    }
  }
  return lines;
}

/// A compiler moves an offset from the line that adds it into each address that uses it.
void add_lines_of_indices(std::vector<SourceLine>& lines, const Pairing& sides, bool in_b,
                          const UniqueSteps& steps) {
  constexpr std::size_t max_steps = 16;
  const Timeline& side = in_b ? sides.b : sides.a;
  for (const ValueRef& value : steps.first) {
    const ptx::TraceSite& site = side.site(value.event);
    const bool is_index = site.role == ptx::Role::Compute && !ptx::is_float(site.type_of_value(0));
    if (!is_index && !ptx::records_address(site)) {
      continue;
    }
    for (const EventRef& at : steps_behind(side, value.event, max_steps, !is_index)) {
      if (side.site(at).role == ptx::Role::Compute) {
        add_line(lines, sides, place_of_site(sides, in_b, side.site(at).origin));
      }
    }
  }
}

}  // namespace

SourceLine place_of_site(const Pairing& sides, bool in_b, const ptx::Origin& origin) {
  return {in_b, file_of((in_b ? sides.b : sides.a).kernel(), origin), origin.line};
}

std::vector<SourceChange> changes_behind(const Pairing& sides, const FirstDifferences& found,
                                         const SourcePair& sources, const SourceDiff& diff,
                                         const std::vector<SourceChange>& changes) {
  const auto widened = [&](const StatementSets& sets) {
    return StatementSets{statements_behind(diff.a(), sets.a), statements_behind(diff.b(), sets.b)};
  };
  const StatementSets at_first = statements_at(lines_of_steps(sides, found, true), sources, diff);
  const StatementSets behind_first = widened(at_first);
  // Rounding, or code that an edit leaves dead, may differ before the edit does.
  const StatementSets behind_any =
      widened(statements_at(lines_of_steps(sides, found, false), sources, diff));
  std::vector<SourceChange> at;
  std::vector<SourceChange> before;
  std::vector<SourceChange> after;
  for (const SourceChange& change : changes) {
    if (at_first.holds(change)) {
      at.push_back(change);
    } else if (behind_any.holds(change)) {
      (behind_first.holds(change) ? before : after).push_back(change);
    }
  }
  if (at.size() != 1 || !before.empty()) {
    at.insert(at.end(), before.begin(), before.end());
    at.insert(at.end(), after.begin(), after.end());
  }
  return at;
}

std::vector<SourceChange> with_new_definitions(const SourceDiff& diff,
                                               std::vector<SourceChange> changes) {
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const std::set<std::string> used =
        changes[i].b ? diff.b()[*changes[i].b].names() : std::set<std::string>{};
    for (const SourceChange& other : diff.changes()) {
      if (other.a || std::ranges::count(changes, other.b, &SourceChange::b) != 0) {
        continue;
      }
      const Statement& added = diff.b()[*other.b];
      if (added.assignment() != added.tokens.size() &&
          std::ranges::any_of(added.written_names(),
                              [&](auto& name) { return used.contains(name); })) {
        changes.insert(changes.begin() + static_cast<std::ptrdiff_t>(i) + 1, other);
      }
    }
  }
  return changes;
}

std::vector<SourceChange> uses_of_changed_defines(const SourceDiff& diff, const Source& a,
                                                  const Source& b) {
  std::vector<Defines::value_type> changed;
  std::ranges::set_symmetric_difference(a.defines, b.defines, std::back_inserter(changed));
  std::set<std::string> macros;
  for (const auto& [name, value] : changed) {
    macros.insert(name);
  }
  std::vector<SourceChange> uses;
  for (const SourceChange& each : diff.kept()) {
    const Statement& statement = diff.a()[*each.a];
    const bool uses_macro = std::ranges::any_of(
        statement.tokens, [&](const SourceToken& token) { return macros.contains(token.text); });
    if (uses_macro && statement.is_directive()) {
      macros.merge(statement.written_names());
    } else if (uses_macro) {
      uses.push_back(each);
    }
  }
  return uses;
}

std::optional<SourceLine> approximated_use_of_changed_define(const Inquiry& inquiry,
                                                             const Pairing& sides) {
  const std::optional<Source>& a = inquiry.a.launch.code->source;
  const std::optional<Source>& b = inquiry.b.launch.code->source;
  if (!a || !b || a->options == b->options || a->defines == b->defines) {
    return std::nullopt;
  }
  std::set<SourceLine> lines;
  for (const bool in_b : {false, true}) {
    for (const ptx::TraceSite* site : (in_b ? sides.b : sides.a).kernel().approximate_sites()) {
      lines.insert(place_of_site(sides, in_b, site->origin));
    }
  }
  const SourcePair sources(inquiry);
  const SourceDiff diff(sources.a, sources.b, inquiry.b.launch.kernel);
  const StatementSets approximated = statements_at(lines, sources, diff);
  for (const SourceChange& use : uses_of_changed_defines(diff, *a, *b)) {
    if (approximated.holds(use)) {
      return sources.place_of(diff, use, false);
    }
  }
  return std::nullopt;
}

std::vector<SourceLine> lines_behind(const Pairing& sides, const FirstDifferences& found) {
  std::vector<SourceLine> lines;
  for (const bool in_b : {false, true}) {
    const Timeline& side = in_b ? sides.b : sides.a;
    for (const ValueRef& value : (in_b ? found.b : found.a).first) {
      add_line(lines, sides, place_of_site(sides, in_b, origin_to_blame(side, value.event)));
    }
  }
  if (lines.empty()) {
    return lines;
  }
  // If the line is unchanged, an edit elsewhere may have changed its rounding or left it dead.
  const std::vector<SourceLine> renewed = lines_with_new_code(sides);
  const bool is_renewed = std::ranges::any_of(lines_of_steps(sides, found, true), [&](auto& line) {
    return std::ranges::count(renewed, line) != 0;
  });
  if (lines.size() > 1 || !is_renewed || found.a.first.empty() || found.b.first.empty()) {
    for (const SourceLine& line : renewed) {
      add_line(lines, sides, line);
    }
  }
  if (lines.size() > 1) {
    const bool in_b = found.a.first.empty();
    add_lines_of_indices(lines, sides, in_b, in_b ? found.b : found.a);
  }
  return lines;
}

}  // namespace ptxstep
