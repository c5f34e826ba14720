#include "investigate/step/edit_search.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "harness/compile/compiler.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/open_device.hpp"
#include "replay/launch/recorded_variables.hpp"

namespace ptxstep {
namespace {

using ChangeSet = std::set<std::size_t>;

/// Builds and runs mixtures of the two sources.
class MixtureRunner {
 public:
  MixtureRunner(const Inquiry& inquiry, const SourcePair& sources, const SourceDiff& diff,
                bool may_race)
      : b_(inquiry.b), sources_(sources), diff_(diff), options_(inquiry.options.device) {
    // A GPU runs blocks concurrently, so timing alone could make two runs differ.
    const bool keeps_device =
        b_.device && b_.info.kind == "gpu" && inquiry.are_outputs_traced() && !may_race;
    options_.name = "cpu";
    options_.threads = 1;
    device_ = keeps_device ? b_.device : open_device(options_);
  }

  const DeviceInfo& info() const { return device_->info(); }

  Outcome run_second_side() { return device_ == b_.device ? b_.outcome : run(b_.launch); }

  /// Returns nothing if the mixed source does not compile, or its parameters do not fit the launch.
  std::optional<Outcome> run_without(const ChangeSet& undone) {
    try {
      Launch launch = b_.launch;
      launch.code =
          compile_source(source_without(undone), architecture_to_compile_for(info())).code;
      const auto parameters_of = [](const Launch& each) {
        return ModuleFacts::of(each.code)->kernel(each.kernel).parameters.size();
      };
      if (parameters_of(launch) != parameters_of(b_.launch)) {
        return std::nullopt;
      }
      return run_with_own_variables(launch);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Sets a timeout, because a loop with only half of an edit undone may never end.
  void limit_time(std::chrono::duration<double> usual) {
    constexpr double min_seconds = 5;
    if (info().kind == "cpu" && !options_.timeout_seconds) {
      options_.timeout_seconds = min_seconds + 20 * usual.count();
      device_ = open_device(options_);
    }
  }

 private:
  Source source_without(const ChangeSet& undone) const {
    Source source = *b_.launch.code->source;
    check_options_touch_no_files(source.options);
    source.headers.clear();
    for (std::size_t i = 0; i < sources_.b.size(); ++i) {
      SourceFile file = sources_.b[i];
      file.text = diff_.text_without(i, undone);
      file.includes.insert(sources_.a[i].includes.begin(), sources_.a[i].includes.end());
      (i == 0 ? source.main : source.headers.emplace_back()) = std::move(file);
    }
    return source;
  }

  /// Runs with the new build's initial values of variables, since an edit may have changed them.
  Outcome run_with_own_variables(Launch& launch) {
    for (Buffer& buffer : launch.buffers) {
      const auto own =
          buffer.is_variable() ? initial_value(launch.code, buffer.symbol) : std::nullopt;
      if (own && own->size() == buffer.size() &&
          initial_value(b_.launch.code, buffer.symbol) == buffer.contents) {
        buffer.contents = *own;
      }
    }
    return run(launch);
  }

  Outcome run(Launch launch) {
    std::vector<std::string> notes;
    launch.code = device_->adapt(launch.code, notes);
    device_->check(launch);
    return device_->run(launch);
  }

  const Side& b_;
  const SourcePair& sources_;
  const SourceDiff& diff_;
  DeviceOptions options_;
  std::shared_ptr<Device> device_;
};

class EditSearch {
 public:
  EditSearch(const Inquiry& inquiry, MixtureRunner& runner) : inquiry_(inquiry), runner_(runner) {}

  std::optional<EditSearchResult> run(const std::vector<std::size_t>& order) {
    const auto start = std::chrono::steady_clock::now();
    first_ = runner_.run_without({order.begin(), order.end()});
    runner_.limit_time(std::chrono::steady_clock::now() - start);
    const std::optional<Outcome> second = first_ ? runner_.run_without({}) : std::nullopt;
    // If a rename was misread, the source with nothing undone is not the second side's code.
    if (!second || !is_same_result(*second, runner_.run_second_side())) {
      return std::nullopt;
    }
    whole_gap_ = gap_to(second);
    if (whole_gap_ == 0) {
      return EditSearchResult{};
    }
    EditSearchResult result = order.size() == 1 ? EditSearchResult{order} : minimise(order);
    result.is_slight = whole_gap_ <= 1;
    result.inputs_matter = inquiry_.inputs_differ() &&
                           gap_to(inquiry_.a.outcome, &inquiry_.a.launch) > greatest_rest();
    return result;
  }

 private:
  static constexpr std::size_t max_builds = 128;

  /// Returns the distance from the first source's result. Up to 1 is put down to rounding.
  double gap_to(const std::optional<Outcome>& outcome, const Launch* launch = nullptr) const {
    if (is_same_result(*first_, *outcome)) {
      return 0;
    }
    if (first_->fault || outcome->fault) {
      return HUGE_VAL;
    }
    const Side& b = inquiry_.b;
    const LaunchReport compared =
        compare_launches(0, {b.launch, first_, runner_.info(), b.label},
                         {launch != nullptr ? *launch : b.launch, outcome, runner_.info(), b.label},
                         {inquiry_.options.compare.tolerance, inquiry_.options.compare.views});
    double gap = 0;
    for (const BufferReport& buffer : compared.buffers) {
      const Comparison& figures = buffer.comparison;
      const ElementType type = buffer.typed.view.type;
      const double scale = figures.norm_a * (size_of(type) <= 2 ? 0x1p-6 : 0x1p-12);
      if (figures.count != 0 && buffer.written) {
        const double own = figures.norm_difference / scale;
        gap = std::max(gap, is_integer(type) || !(own > 0) ? HUGE_VAL : own);
      }
    }
    return gap == 0 && !compared.findings.empty() && compared.verdict != Verdict::InputsDiffer
               ? HUGE_VAL
               : gap;
  }

  /// Returns nothing if the mixed source does not compile, or `max_builds` has been reached.
  std::optional<double> gap_without(const ChangeSet& undone) {
    if (!gaps_.contains(undone) && gaps_.size() >= max_builds) {
      has_run_out_ = true;
      return std::nullopt;
    }
    const auto [known, is_new] = gaps_.try_emplace(undone);
    if (const auto outcome = is_new ? runner_.run_without(undone) : std::nullopt) {
      known->second = gap_to(outcome);
    }
    return known->second;
  }

  /// The largest gap that still counts as the first source's result. It is above zero because
  /// harmless changes may alter the rounding.
  double greatest_rest() const {
    constexpr double min_improvement = 32;
    return std::min(1.0, whole_gap_ / min_improvement);
  }

  bool restores_first(const ChangeSet& undone) {
    const auto gap = undone.empty() ? std::nullopt : gap_without(undone);
    return gap && *gap <= greatest_rest();
  }

  static ChangeSet without_some(ChangeSet all, std::span<const std::size_t> some) {
    for (const std::size_t change : some) {
      all.erase(change);
    }
    return all;
  }

  void try_keeping(ChangeSet& undone, std::span<const std::size_t> some) {
    if (ChangeSet fewer = without_some(undone, some);
        fewer.size() != undone.size() && restores_first(fewer)) {
      undone = std::move(fewer);
    }
  }

  /// Tries to drop each half of the set, then each quarter, and so on. Returns whether it shrank.
  bool shrink_by_halving(ChangeSet& undone) {
    const std::vector<std::size_t> order(undone.begin(), undone.end());
    for (std::size_t size = order.size() / 2; size != 0; size /= 2) {
      for (std::size_t at = 0; at < order.size(); at += size) {
        try_keeping(undone, std::span(order).subspan(at, std::min(size, order.size() - at)));
      }
    }
    return undone.size() != order.size();
  }

  /// Some changes are harmless only together, so this drops runs of neighbours, and then pairs.
  bool shrink_by_groups(ChangeSet& undone) {
    constexpr std::size_t longest_run = 6;
    const std::vector<std::size_t> order(undone.begin(), undone.end());
    for (std::size_t size = 2; size <= longest_run; ++size) {
      for (std::size_t at = 0; at + size <= order.size(); ++at) {
        try_keeping(undone, std::span(order).subspan(at, size));
      }
    }
    for (std::size_t i = 0; undone.size() == order.size() && i < order.size(); ++i) {
      for (std::size_t j = 0; j < i && !has_run_out_; ++j) {
        try_keeping(undone, std::array{order[i], order[j]});
      }
    }
    return undone.size() != order.size();
  }

  /// Widens a window around the likeliest change until undoing it restores the first result. The
  /// changes of a rewritten block are adjacent and depend on each other.
  ChangeSet narrow_around(std::size_t likeliest, std::size_t count) {
    for (std::size_t reach = 1;; reach += (reach + 1) / 2) {
      ChangeSet near;
      for (std::size_t i = likeliest - std::min(likeliest, reach);
           i < std::min(count, likeliest + reach + 1); ++i) {
        near.insert(i);
      }
      if (near.size() == count) {
        gaps_[near] = 0;
      }
      if (near.size() == count || restores_first(near)) {
        return near;
      }
    }
  }

  EditSearchResult minimise(const std::vector<std::size_t>& order) {
    constexpr std::size_t max_guesses = 16;
    for (const std::size_t change : std::span(order).first(std::min(order.size(), max_guesses))) {
      if (restores_first({change})) {
        return {.changes = {change}, .is_exact = gap_without({change}) == 0};
      }
    }
    ChangeSet undone = narrow_around(order.front(), order.size());
    while (shrink_by_halving(undone) || shrink_by_groups(undone)) {
    }
    EditSearchResult result{.is_exact = gap_without(undone) == 0};
    std::ranges::copy_if(order, std::back_inserter(result.changes),
                         [&](std::size_t change) { return undone.contains(change); });
    result.are_separate = undone.size() == 2 && std::ranges::all_of(undone, [&](std::size_t one) {
                            return gap_without({one}).has_value();
                          });
    return result;
  }

  const Inquiry& inquiry_;
  MixtureRunner& runner_;
  std::optional<Outcome> first_;
  double whole_gap_ = 0;
  std::map<ChangeSet, std::optional<double>> gaps_;
  bool has_run_out_ = false;
};

}  // namespace

std::optional<EditSearchResult> search_edits(const Inquiry& inquiry, const SourcePair& sources,
                                             const SourceDiff& diff,
                                             const std::vector<std::size_t>& order, bool may_race) {
  try {
    MixtureRunner runner(inquiry, sources, diff, may_race);
    return EditSearch(inquiry, runner).run(order);
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    // With no compiler, the traces and the sources' text still say much.
    return std::nullopt;
  }
}

}  // namespace ptxstep
