#include "investigate/sweep/rounding.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "investigate/sweep/perturbation.hpp"
#include "replay/views/page_pair.hpp"
#include "replay/views/pair_measure.hpp"
#include "snapshot/model/tensor_contents.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep::sweep {
namespace {

constexpr std::uint32_t rounding_trials = 4;
/// A few trials show only a typical error, and the worst of many elements is several times larger.
constexpr double rounding_margin = 8;

/// Judges each element of a buffer that differs.
class BufferAccount {
 public:
  BufferAccount(const BufferReport& buffer, const Launch& launch,
                const std::vector<const RoundingModel::Trial*>& trials)
      : contents_(*buffer.contents),
        type_(contents_.a.view().type),
        limits_(contents_.tolerance.for_type(type_)) {
    const Buffer* holder = launch.find_buffer(buffer.name);
    const auto as_compared = [&](const Outcome& outcome) -> const Blob& {
      const Blob& after =
          outcome.contents_after(launch, static_cast<std::size_t>(holder - launch.buffers.data()));
      return trial_contents_.emplace_back(
          buffer.tensor
              ? gather_elements(without_broadcast(buffer.tensor->tensor), holder->address, after)
              : after);
    };
    trials_.reserve(trials.size());
    for (const RoundingModel::Trial* trial : trials) {
      trials_.emplace_back(as_compared(trial->first), as_compared(trial->second), as_it_is_);
    }
  }

  Gap widest_gap() {
    const std::size_t size = size_of(type_);
    PagePair pages(contents_.a.contents(), contents_.b, as_it_is_);
    Gap widest = Gap::None;
    contents_.a.for_each_run(0, contents_.a.rows(), [&](const ElementRun& run) {
      for (std::uint64_t i = 0; i < run.count && widest != Gap::Unaccounted; ++i) {
        const std::uint64_t offset = (run.index + i * run.stride) * size;
        if (const PairMeasure pair = measure_at(pages, offset); pair.differs) {
          widest = std::max(widest, gap_at(pages, offset, pair));
        }
      }
    });
    return widest;
  }

 private:
  PairMeasure measure_at(PagePair& pages, std::uint64_t offset) const {
    pages.move_to(offset / page_size);
    PairMeasure pair;
    if (!pages.same()) {
      with_pair_measure(type_, [&](const auto& measure) {
        pair = measure(&pages.a()[offset % page_size], &pages.b()[offset % page_size]);
      });
    }
    return pair;
  }

  bool are_alike_if_special(PagePair& pages, std::uint64_t offset) const {
    return measure_special_pair(type_, pages.a().subspan(offset % page_size, size_of(type_)),
                                pages.b().subspan(offset % page_size, size_of(type_)))
        .match;
  }

  Gap gap_at(PagePair& pages, std::uint64_t offset, const PairMeasure& pair) {
    if (!pair.finite && are_alike_if_special(pages, offset)) {
      return Gap::NanBits;
    }
    if (pair.finite && limits_.allow(pair)) {
      return Gap::None;
    }
    const auto accounts_for_it = [&](PagePair& trial) {
      const PairMeasure moved = measure_at(trial, offset);
      if (!moved.differs || !moved.finite) {
        return moved.differs && !are_alike_if_special(trial, offset);
      }
      const double allowed = moved.magnitudes.difference / 2 / perturbation_gain * rounding_margin;
      return pair.finite && (pair.ulp <= 1 || pair.magnitudes.difference <= allowed);
    };
    return std::ranges::any_of(trials_, accounts_for_it) ? Gap::Rounding : Gap::Unaccounted;
  }

  const KeptContents& contents_;
  ElementType type_;
  ToleranceLimits limits_;
  PageRewriter as_it_is_;
  std::deque<Blob> trial_contents_;
  std::vector<PagePair> trials_;
};

}  // namespace

const std::vector<RoundingModel::Trial>& RoundingModel::trials_of(const Launch& launch,
                                                                  bool is_between_compilers) {
  const auto facts = ModuleFacts::of(launch.code);
  const auto is_tensor_sum = [](const std::string& name) { return contains(name, "mma."); };
  Perturbation how{
      .products = !forbids_contraction(*launch.code),
      .fused = is_between_compilers,
      .tensor_sums = std::ranges::any_of(table_.nondeterminism.approximate, is_tensor_sum)};
  const auto [entry, is_new] =
      trials_.try_emplace({facts->digest_of_kernel(launch.kernel), how.products, how.fused});
  const auto run = [&](bool is_negated) -> std::optional<Outcome> {
    how.is_negated = is_negated;
    const std::string ptx = perturb_ptx(facts->module(), launch.kernel, how);
    return ptx.empty() ? std::nullopt : runner_.run_trial(with_ptx(launch, ptx));
  };
  for (; is_new && how.seed < rounding_trials; ++how.seed) {
    std::optional<Outcome> first = run(false);
    std::optional<Outcome> second = first ? run(true) : std::nullopt;
    if (!second) {
      break;
    }
    entry->second.emplace_back(std::move(*first), std::move(*second));
  }
  return entry->second;
}

Gap RoundingModel::measure(std::size_t a, std::size_t b, const std::vector<const Trial*>& trials) {
  Gap widest = Gap::NanBits;
  for (const BufferReport& buffer : results_.differences(a, b)) {
    widest = std::max(widest, BufferAccount(buffer, captured_, trials).widest_gap());
  }
  return widest;
}

Gap RoundingModel::gap(const Row& a, const Row& b) {
  const std::size_t low = std::min(a.result.value(), b.result.value());
  const std::size_t high = std::max(a.result.value(), b.result.value());
  if (results_.is_fault(low) || results_.is_fault(high) || results_.printed_difference(low, high)) {
    return Gap::Unaccounted;
  }
  const auto build_of = [&](const Row& row) {
    return row.setting.form == Form::Source ? row.launch.get() : &captured_;
  };
  const Builds builds = std::minmax({build_of(a), build_of(b)}, std::less{});
  const auto [entry, is_new] = gaps_.try_emplace({low, high, builds});
  if (!is_new) {
    return entry->second;
  }
  std::vector<const Trial*> trials;
  Gap found = measure(low, high, trials);
  for (const Launch* build : {build_of(b), build_of(a)}) {
    if (found != Gap::Unaccounted) {
      break;
    }
    try {
      for (const Trial& trial : trials_of(*build, builds.first != builds.second)) {
        trials.push_back(&trial);
      }
      found = measure(low, high, trials);
    } catch (const UnsupportedError&) {
      // Without PTX that the CPU can read, rounding explains nothing.
      continue;
    }
  }
  return entry->second = found;
}

}  // namespace ptxstep::sweep
