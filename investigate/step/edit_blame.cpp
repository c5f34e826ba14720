#include "investigate/step/edit_blame.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "investigate/step/describe.hpp"
#include "investigate/step/edit_search.hpp"
#include "investigate/step/source/equivalence.hpp"
#include "investigate/step/suspects.hpp"

namespace ptxstep {
namespace {

std::string name_place(const SourceLine& place) {
  return fmt::format("{}:{}", fs::path(place.file).filename().string(), place.line);
}

class EditBlame {
 public:
  EditBlame(Inquiry& inquiry, const TraceEvidence& evidence)
      : inquiry_(inquiry),
        evidence_(evidence),
        first_(evidence.first),
        sources_(inquiry),
        diff_(sources_.a, sources_.b, inquiry.b.launch.kernel),
        substantive_(substantive_changes(diff_)) {}

  std::vector<Finding> run() {
    if (sources_.is_recorded && !diff_.changes().empty()) {
      if (const auto result = search()) {
        if (result->inputs_matter) {
          return describe_beside_inputs(*result);
        }
        if (!is_left_to_walk(*result)) {
          return describe(*result);
        }
        substantive_.clear();
      }
    }
    if (!is_open_question()) {
      return {};
    }
    if (substantive_.empty() && starts_at_loads() && inquiry_.may_differ_by_race()) {
      return {inquiry_.broken_rule().value()};
    }
    return evidence_.sides != nullptr && evidence_.thread ? blame_by_traces()
                                                          : std::vector<Finding>{};
  }

 private:
  bool walk_says(DivergenceClass kind) const { return first_ && first_->kind == kind; }

  const FirstDifferences& differences() {
    if (!differences_ && evidence_.sides != nullptr && evidence_.thread) {
      differences_ = find_first_differences(*evidence_.sides, *evidence_.thread);
    }
    if (!differences_) {
      differences_ = evidence_.sides != nullptr ? assume_first_differences(*evidence_.sides, first_)
                                                : FirstDifferences{};
    }
    return *differences_;
  }

  /// Whether the differences may start at loads, as the effects of a race do.
  bool starts_at_loads() {
    const auto starts_so = [&](const Timeline& side, const UniqueSteps& steps) {
      return steps.first.empty() || std::ranges::any_of(steps.first, [&](ValueRef value) {
               return side.site(value.event).role != ptx::Role::Compute;
             });
    };
    return evidence_.sides == nullptr || sources_.is_recorded ||
           (starts_so(evidence_.sides->a, differences().a) &&
            starts_so(evidence_.sides->b, differences().b));
  }

  const Statement& statement_of(const SourceChange& change) const {
    return change.a ? diff_.a()[*change.a] : diff_.b()[*change.b];
  }

  SourceLine place_of(bool in_b, ValueRef value) const {
    const Pairing& sides = *evidence_.sides;
    return place_of_site(sides, in_b, origin_to_blame(in_b ? sides.b : sides.a, value.event));
  }

  bool lies_on(const SourceChange& change, bool in_b, const std::optional<ValueRef>& value) const {
    return value && is_on(change, place_of(in_b, *value));
  }

  bool walk_ends_on(const SourceChange& change) const {
    return first_ && (first_->a && !first_->is_placed_in_b ? lies_on(change, false, first_->a)
                                                           : lies_on(change, true, first_->b));
  }

  std::optional<EditSearchResult> search() {
    std::vector<std::size_t> order(diff_.changes().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) {
      const SourceChange& change = diff_.changes()[i];
      return std::tuple(!substantive_.contains(i), !walk_ends_on(change),
                        statement_of(change).depth == 0, statement_of(change).names().empty(), i);
    });
    const bool may_race = walk_says(DivergenceClass::Race);
    auto result = search_edits(inquiry_, sources_, diff_, order, may_race);
    if (!result) {
      SourceDiff literal(sources_.a, sources_.b, std::nullopt);
      if (literal.changes().size() != diff_.changes().size() && !has_tried_literally_) {
        has_tried_literally_ = true;
        std::swap(diff_, literal);
        substantive_ = substantive_changes(diff_);
        result = search();
      }
    }
    return result;
  }

  /// Whether the edits have no effect beyond the allowed difference that the walk found.
  bool is_left_to_walk(const EditSearchResult& result) const {
    return std::ranges::all_of(result.changes, [&](std::size_t i) {
      const SourceChange& change = diff_.changes()[i];
      return first_ && is_allowed(first_->kind) &&
             (!substantive_.contains(i) ||
              (result.is_slight && walk_says(DivergenceClass::Contraction) &&
               walk_ends_on(change) && keeps_numbers(diff_, change)) ||
              (result.is_slight && changes_only_calls(diff_, change)));
    });
  }

  /// Whether the divergence that the walk found may be only a symptom of an edit.
  bool is_open_question() {
    if (!first_) {
      return true;
    }
    if (is_allowed(first_->kind)) {
      return std::ranges::any_of(substantive_, [&](std::size_t i) {
        return !changes_only_calls(diff_, diff_.changes()[i]);
      });
    }
    if (walk_says(DivergenceClass::Race)) {
      return !substantive_.empty() && !inquiry_.races_on_both_sides();
    }
    if (walk_says(DivergenceClass::Inputs)) {
      return !substantive_.empty() && inquiry_.inputs_differ_only_in_initial_values();
    }
    return !walk_says(DivergenceClass::Unwritten) || !substantive_.empty();
  }

  std::vector<Finding> blame_by_traces() {
    std::vector<SourceChange> changes;
    changes.reserve(substantive_.size());
    for (const std::size_t i : substantive_) {
      changes.push_back(diff_.changes()[i]);
    }
    if (sources_.is_recorded) {
      const std::vector<SourceChange> uses = uses_of_changed_defines(
          diff_, *inquiry_.a.launch.code->source, *inquiry_.b.launch.code->source);
      if (changes.empty() && (uses.empty() || std::ranges::any_of(uses, [&](const auto& use) {
                                return walk_ends_on(use);
                              }))) {
        return {};
      }
      std::ranges::copy(uses, std::back_inserter(changes));
    }
    const std::vector<SourceChange> suspects =
        changes_behind(*evidence_.sides, differences(), sources_, diff_, changes);
    if (suspects.size() == 1 && may_have_unseen_cause(suspects[0])) {
      std::vector<SourceLine> places = places_of(suspects);
      std::ranges::copy_if(lines_behind(*evidence_.sides, differences()),
                           std::back_inserter(places),
                           [&](const SourceLine& line) { return !is_on(suspects[0], line); });
      return describe_candidates(places);
    }
    if (suspects.size() == 1) {
      return {describe(suspects[0], "no other change leads to the values that differ")};
    }
    if (!substantive_.empty() && is_race_on_one_side(suspects)) {
      return {inquiry_.broken_rule().value()};
    }
    if (!suspects.empty()) {
      return describe_candidates(places_of(suspects));
    }
    const bool stands = sources_.is_recorded || walk_says(DivergenceClass::Inputs) ||
                        (first_ && is_allowed(first_->kind));
    return stands ? std::vector<Finding>{} : blame_without_sources();
  }

  bool is_on(const SourceChange& change, const SourceLine& line) const {
    const std::optional<std::size_t> index = line.is_in_b ? change.b : change.a;
    return index && sources_.covers((line.is_in_b ? diff_.b() : diff_.a())[*index], line);
  }

  /// Whether the only visible change may be harmless, with the real cause in different inputs or in
  /// a header that was not read.
  bool may_have_unseen_cause(const SourceChange& suspect) {
    if (inquiry_.inputs_differ() && !inquiry_.inputs_differ_only_in_initial_values()) {
      return true;
    }
    const auto starts_elsewhere = [&](bool in_b) {
      return std::ranges::any_of((in_b ? differences().b : differences().a).first,
                                 [&](ValueRef value) { return !lies_on(suspect, in_b, value); });
    };
    return !walk_says(DivergenceClass::Inputs) && sources_.may_hide_changes(diff_) &&
           (starts_elsewhere(false) || starts_elsewhere(true));
  }

  /// Whether only synchronisation changed and a race is found. The exact line then matters little.
  bool is_race_on_one_side(const std::vector<SourceChange>& suspects) {
    return std::ranges::all_of(
               suspects,
               [&](const SourceChange& change) { return statement_of(change).synchronises(); }) &&
           starts_at_loads() && inquiry_.may_differ_by_race();
  }

  std::vector<Finding> blame_without_sources() {
    const std::vector<SourceLine> lines = lines_behind(*evidence_.sides, differences());
    if (lines.size() != 1) {
      return describe_candidates(lines);
    }
    const auto is_there = [&](bool in_b, ValueRef value) {
      return place_of(in_b, value) == lines[0];
    };
    if (first_ && first_->a && is_there(false, *first_->a) && is_about_code(first_->kind)) {
      return {};
    }
    Divergence divergence = first_steps(is_there);
    divergence.kind =
        differences().is_control_flow ? DivergenceClass::ControlFlow : DivergenceClass::Code;
    divergence.why = "the builds compute different things here, from the same operands";
    return {finding_at(lines[0], divergence)};
  }

  static bool is_about_code(DivergenceClass kind) {
    return kind == DivergenceClass::Code || kind == DivergenceClass::ControlFlow;
  }

  /// Returns each side's earliest step that the other lacks, favouring any that `prefers` takes.
  template <typename Prefers>
  Divergence first_steps(const Prefers& prefers) {
    Divergence divergence;
    bool is_preferred = false;
    for (const bool in_b : {false, true}) {
      const std::vector<ValueRef>& all = (in_b ? differences().b : differences().a).first;
      const auto found =
          std::ranges::find_if(all, [&](ValueRef value) { return prefers(in_b, value); });
      is_preferred = is_preferred || found != all.end();
      if (!all.empty()) {
        (in_b ? divergence.b : divergence.a) = found != all.end() ? *found : all.front();
      }
    }
    // Fall back on the walk's two steps, which at least correspond to each other.
    if (!is_preferred && first_ && first_->a && first_->b && is_about_code(first_->kind) &&
        !(divergence.a && divergence.b &&
          evidence_.sides->are_on_same_line(divergence.a->event, divergence.b->event))) {
      return {.a = first_->a, .b = first_->b};
    }
    return divergence;
  }

  Finding finding_at(const SourceLine& place, Divergence divergence) {
    Finding finding;
    const bool has_own_step = (place.is_in_b ? divergence.b : divergence.a).has_value();
    if (divergence.a || divergence.b) {
      divergence.is_placed_in_b = place.is_in_b && divergence.b;
      finding = describe_divergence(divergence, &evidence_.sides->a, &evidence_.sides->b);
    }
    set_cause(finding, divergence.kind, divergence.why);
    if (finding.line && finding.line != place.line && has_own_step) {
      finding.message +=
          "; it first shows at " + name_place({.file = finding.file, .line = *finding.line});
    }
    if (!has_own_step) {
      finding.ptx_line.reset();
      finding.steps.clear();
    }
    finding.file = place.file;
    finding.line = place.line;
    finding.source = sources_.text_at(place);
    if (place.is_in_b) {
      inquiry_.report.code.place_in_second(finding);
    }
    return finding;
  }

  DivergenceClass class_of(const SourceChange& change) {
    const auto any_side = [&](const auto& test) {
      return (change.a && test(diff_.a()[*change.a])) || (change.b && test(diff_.b()[*change.b]));
    };
    if (any_side(std::mem_fn(&Statement::synchronises)) &&
        inquiry_.checkers_find(FindingKind::Race)) {
      return DivergenceClass::Race;
    }
    return any_side(std::mem_fn(&Statement::is_control)) ? DivergenceClass::ControlFlow
                                                         : DivergenceClass::Code;
  }

  std::string what_changed(const SourceChange& change) const {
    if (!change.a || !change.b) {
      return fmt::format("only {} has this line", (change.a ? inquiry_.a : inquiry_.b).label);
    }
    const SourceLine in_b = sources_.place_of(diff_, change, true);
    if (std::ranges::any_of(diff_.kept(), [&](const auto& each) { return each.a == change.a; })) {
      return "this line uses a macro that the builds define differently";
    }
    const std::string text = sources_.text_at(in_b);
    if (statement_of(change).key() == diff_.b()[*change.b].key()) {
      return fmt::format("in {} this line has moved to {}", inquiry_.b.label, name_place(in_b));
    }
    return fmt::format("in {} this line is {} ({})", inquiry_.b.label,
                       text.empty() ? "different" : '`' + text + '`', name_place(in_b));
  }

  Finding describe(const SourceChange& change, const std::string& proof) {
    const bool walk_agrees = walk_ends_on(change) && is_about_code(first_->kind);
    Divergence divergence = walk_agrees ? *first_ : first_steps([&](bool in_b, ValueRef value) {
      return lies_on(change, in_b, value);
    });
    divergence.kind = class_of(change);
    divergence.why = fmt::format("{}, and {}", what_changed(change), proof);
    if (divergence.kind == DivergenceClass::Race) {
      const Finding race = inquiry_.checkers_find(FindingKind::Race).value();
      divergence.why +=
          "; the checkers find a race at " + name_line(race.file, race.line.value_or(0));
    }
    return finding_at(sources_.place_of(diff_, change, !change.a), divergence);
  }

  std::vector<Finding> describe(const EditSearchResult& result) {
    std::vector<SourceChange> changes;
    for (const std::size_t i : result.changes) {
      // A new temporary is part of the line that uses it, and a brace is part of its block.
      const SourceChange& change = diff_.changes()[i];
      if (((change.a && change.b) || substantive_.contains(i)) &&
          !statement_of(change).names().empty()) {
        changes.push_back(change);
      }
    }
    if (changes.empty()) {
      changes.push_back(diff_.changes()[result.changes.front()]);
    }
    // The parts of a rewritten block must be undone together, though only one may be wrong.
    const std::vector<SourceLine> places = places_of(changes);
    const bool are_separate =
        result.are_separate && !diff_.share_a_hunk(result.changes[0], result.changes[1]);
    if (places.size() > 1 && !are_separate) {
      return describe_candidates(places_of(with_new_definitions(diff_, changes)));
    }
    const std::string proof =
        fmt::format("undoing that{} gives the result of {}'s source{}",
                    places.size() == 1 ? "" : " and one other change", inquiry_.a.label,
                    result.is_exact ? "" : ", but for rounding");
    if (places.size() < changes.size()) {
      Divergence divergence =
          first_steps([&](bool in_b, ValueRef value) { return lies_on(changes[0], in_b, value); });
      divergence.kind = DivergenceClass::Code;
      divergence.why = "several parts of this line changed, and " + proof;
      return {finding_at(places[0], divergence)};
    }
    std::vector<Finding> findings;
    std::ranges::transform(changes, std::back_inserter(findings),
                           [&](const SourceChange& change) { return describe(change, proof); });
    return findings;
  }

  /// Reports that the inputs change the result. An edit that only changes rounding is left out.
  std::vector<Finding> describe_beside_inputs(const EditSearchResult& result) {
    std::vector<Finding> findings = result.is_slight ? std::vector<Finding>{} : describe(result);
    Finding inputs;
    set_cause(inputs, DivergenceClass::Inputs,
              fmt::format("{}'s source gives another result on the inputs of {}", inquiry_.a.label,
                          inquiry_.b.label));
    findings.insert(findings.begin(), std::move(inputs));
    return findings;
  }

  std::vector<SourceLine> places_of(const std::vector<SourceChange>& changes) const {
    std::vector<SourceLine> places;
    for (const SourceChange& change : changes) {
      const SourceLine place = sources_.place_of(diff_, change, !change.a);
      if (std::ranges::count(places, place) == 0) {
        places.push_back(place);
      }
    }
    return places;
  }

  std::vector<Finding> describe_candidates(const std::vector<SourceLine>& places) {
    constexpr std::size_t max_listed = 32;
    std::vector<std::string> names;
    std::ranges::transform(places, std::back_inserter(names), name_place);
    std::vector<Finding> findings;
    for (const SourceLine& place : std::span(places).first(std::min(places.size(), max_listed))) {
      Divergence divergence{.why = "this line is another candidate"};
      if (findings.empty()) {
        divergence =
            first_steps([&](bool in_b, ValueRef value) { return place_of(in_b, value) == place; });
        divergence.why =
            "the code differs, but which line makes the difference cannot be told; "
            "the candidates are " +
            join_at_most(names, ", ", max_listed);
      }
      findings.push_back(finding_at(place, divergence));
    }
    return findings;
  }

  Inquiry& inquiry_;
  const TraceEvidence& evidence_;
  const std::optional<Divergence>& first_;
  SourcePair sources_;
  SourceDiff diff_;
  std::set<std::size_t> substantive_;
  std::optional<FirstDifferences> differences_;
  bool has_tried_literally_ = false;
};

}  // namespace

std::vector<Finding> blame_edit(Inquiry& inquiry, const TraceEvidence& evidence) {
  const std::optional<Divergence>& first = evidence.first;
  const bool is_miscompiled = first && first->kind == DivergenceClass::Unexplained &&
                              first->rank == Divergence::Rank::Cause;
  // Blaming an edit would hide the effect of different inputs. Initial values of variables are the
  // exception, since the edit may be what changed them.
  const bool is_from_inputs = first && first->kind == DivergenceClass::Inputs &&
                              !inquiry.inputs_differ_only_in_initial_values();
  if (is_miscompiled || is_from_inputs ||
      inquiry.kernel_of(inquiry.a) == inquiry.kernel_of(inquiry.b)) {
    return {};
  }
  return EditBlame(inquiry, evidence).run();
}

}  // namespace ptxstep
