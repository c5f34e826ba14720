#include "investigate/step/unexplained.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "investigate/step/audit.hpp"
#include "investigate/step/suspects.hpp"
#include "investigate/step/walk.hpp"

namespace ptxstep {
namespace {

class UnexplainedSearch {
 public:
  UnexplainedSearch(Inquiry& inquiry, Pairing& sides)
      : inquiry_(inquiry), sides_(sides), audit_(sides), block_size_(sides.a.block_size()) {}

  std::optional<Divergence> run() {
    // About a minute's work.
    constexpr std::uint64_t max_steps = 200'000'000;
    constexpr std::size_t max_batches = 64;
    std::optional<Divergence> found = check_worst_block();
    const std::vector<std::uint64_t> blocks = diverging_blocks();
    auto next = blocks.begin();
    for (std::size_t batch = 0;
         !found && next != blocks.end() && batch < max_batches && steps_ < max_steps; ++batch) {
      const ThreadRange threads = trace_batch(*next, blocks.back());
      found = check(threads);
      next = std::lower_bound(next, blocks.end(), threads.end() / block_size_);
    }
    if (const auto explained = audit_.explained(); !explained.empty()) {
      inquiry_.note("allowed, and passed over: " + join_at_most(explained, "; ", 6));
    }
    std::vector<std::string> unchecked = audit_.unjudged();
    if (const auto left = static_cast<std::uint64_t>(blocks.end() - next); left != 0) {
      unchecked.push_back(
          fmt::format("{} of the {} that diverge", left, counted(blocks.size(), "block")));
    }
    add_blind_spots(unchecked);
    if (!found && !unchecked.empty()) {
      inquiry_.report.problem =
          "every difference that was checked is explained, but these were not checked: " +
          join_at_most(unchecked, "; ", 4);
    }
    return found;
  }

 private:
  /// Lists what is not checked: the audit trusts inputs, and the walk starts only at traced stores.
  void add_blind_spots(std::vector<std::string>& unchecked) const {
    if (sides_.is_one_build()) {
      for (const PriorDifference& prior : inquiry_.report.prior) {
        if (prior.cause == Cause::Inputs || prior.cause == Cause::Parameters) {
          unchecked.push_back(
              fmt::format("what follows from inputs that differ ({})", prior.detail));
        }
      }
      return;
    }
    if (const auto use = approximated_use_of_changed_define(inquiry_, sides_)) {
      unchecked.push_back(
          fmt::format("{}, which both a macro and the options change (change one at a time)",
                      name_line(use->file, use->line)));
    }
    const auto printed_by = [](const Side& side) {
      const std::vector<std::string_view> lines = split(side.outcome.printed, '\n');
      return std::multiset<std::string_view>(lines.begin(), lines.end());
    };
    if (printed_by(inquiry_.a) != printed_by(inquiry_.b)) {
      unchecked.emplace_back("what the kernels printed, which differs");
    }
    const auto& sites = sides_.a.kernel().sites();
    const auto hidden = std::ranges::find_if(sites, [](const ptx::TraceSite& site) {
      return site.role == ptx::Role::UntracedStore && site.uses->space == ptx::Space::Global;
    });
    if (hidden != sites.end()) {
      unchecked.push_back(fmt::format("what {} stores", hidden->form));
    }
  }

  std::vector<std::uint64_t> diverging_blocks() {
    if (!sides_.has_same_addresses()) {
      std::vector<std::uint64_t> all(inquiry_.a.launch.shape.grid.volume());
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    std::vector<std::uint64_t> blocks =
        compare_hashes(sides_.a.tracer().hashes(), sides_.b.tracer().hashes(), block_size_,
                       SIZE_MAX)
            .threads;
    for (std::uint64_t& block : blocks) {
      block /= block_size_;
    }
    return blocks;
  }

  /// If rounding makes every block differ, the greatest error is the likeliest to be a real bug.
  std::optional<Divergence> check_worst_block() {
    const auto address = inquiry_.differing_address(true);
    if (!address || !inquiry_.are_outputs_traced()) {
      return std::nullopt;
    }
    Walk walk = new_walk();
    walk.start_from_output(*address);
    const std::vector<Divergence> all = walk.finish();
    for (const Divergence& each : all) {
      if (!is_allowed(each.kind) && (each.rank == Divergence::Rank::Cause || &each == all.data())) {
        return each;
      }
    }
    return all.empty() || !all[0].a
               ? std::nullopt
               : Audit(sides_).check(sides_.a.block_of(all[0].a->event.thread));
  }

  ThreadRange trace_batch(std::uint64_t first_block, std::uint64_t last_block) {
    sides_.a.forget();
    sides_.b.forget();
    // A step takes up to three records, and other threads may take more steps than those so far.
    const std::uint64_t room =
        longest_ == 0 ? 1 : max_record_bytes / sizeof(ptx::Record) / (4 * longest_ * block_size_);
    const std::uint64_t count = std::clamp<std::uint64_t>(room, 1, last_block - first_block + 1);
    ThreadRange threads{first_block * block_size_, count * block_size_};
    try {
      sides_.a.trace(threads);
      sides_.b.trace(threads);
    } catch (const TracingChangesResult&) {
      throw;
    } catch (const TraceError&) {
      // A stored trace may hold only single blocks, and not the whole range.
      threads.count = block_size_;
      sides_.trace_around(threads.first);
    }
    for (std::uint64_t thread = threads.first; thread < threads.end(); ++thread) {
      longest_ = std::max<std::uint64_t>(longest_, sides_.a.history(thread).size());
      steps_ += sides_.a.history(thread).size();
    }
    return threads;
  }

  std::optional<Divergence> check(ThreadRange threads) {
    if (auto found = audit_.check(threads); found || sides_.is_one_build()) {
      return found;
    }
    Walk walk = new_walk();
    for (std::uint64_t thread = threads.first; thread < threads.end(); ++thread) {
      walk.start_from_thread(thread, SIZE_MAX);
    }
    for (const Divergence& each : walk.finish(SIZE_MAX)) {
      if (!is_allowed(each.kind) && each.rank <= Divergence::Rank::Possible) {
        return each;
      }
    }
    return std::nullopt;
  }

  Walk new_walk() {
    return {sides_, [this] { return inquiry_.checkers_find(FindingKind::Race).has_value(); }};
  }

  Inquiry& inquiry_;
  Pairing& sides_;
  Audit audit_;
  std::uint64_t block_size_;
  std::uint64_t longest_ = 0;
  std::uint64_t steps_ = 0;
};

}  // namespace

std::optional<Divergence> find_unexplained(Inquiry& inquiry, Pairing& sides) {
  return UnexplainedSearch(inquiry, sides).run();
}

}  // namespace ptxstep
