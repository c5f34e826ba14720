// Compilers may fuse differently, so two compilers are compared with contraction forbidden in both.
// Each has its own ptxas, so running their PTX on the CPU shows whether the PTX already differs.

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "investigate/sweep/causes.hpp"

namespace ptxstep::sweep {
namespace {

class SourceJudge {
 public:
  SourceJudge(const Table& table, const Row& plain)
      : table_(table), plain_(plain), on_gpu_(plain.setting.on_gpu) {}

  std::vector<Diagnosis> judge() {
    judge_arithmetic();
    judge_recorded_compiler();
    for (const Row* row : table_.all([&](const Setting& each) {
           return each.form == Form::Source && each.on_gpu == on_gpu_ &&
                  each.arithmetic == Arithmetic::AsRecorded;
         })) {
      if (row->result != plain_.result) {
        judge_other_compiler(*row);
      }
    }
    return std::move(found_);
  }

 private:
  const Row* build(const Row& like, Arithmetic arithmetic, bool on_gpu) const {
    return table_.first([&](const Setting& each) {
      return each.form == Form::Source && each.tool == like.setting.tool &&
             each.arithmetic == arithmetic && each.on_gpu == on_gpu;
    });
  }

  /// Returns the build by the compiler of `like` with no contraction, or null if it did not run.
  const Row* strict_build(const Row& like, bool on_gpu) const {
    const bool recorded_strictly = std::ranges::any_of(
        table_.rows, [](const Row& row) { return row.setting.arithmetic == Arithmetic::Fused; });
    return build(like, recorded_strictly ? Arithmetic::AsRecorded : Arithmetic::Unfused, on_gpu);
  }

  /// Returns the build with that arithmetic option, or null unless the option changes the result.
  const Row* changed_by(Arithmetic arithmetic) const {
    const Row* row = build(plain_, arithmetic, on_gpu_);
    return row != nullptr && !row->setting.is_ruled_out && row->result != plain_.result ? row
                                                                                        : nullptr;
  }

  void judge_arithmetic() {
    if (const Row* unfused = changed_by(Arithmetic::Unfused)) {
      found_.push_back(between(
          table_, Stage::Contraction, *unfused, plain_,
          "The result changes with --fmad=false, so it depends on multiplies and adds being fused "
          "into one rounding. That is allowed, and no compiler is at fault."));
    }
    const Row* flushed = changed_by(Arithmetic::Ftz);
    if (flushed != nullptr) {
      found_.push_back(between(
          table_, Stage::FlushToZero, *flushed, plain_,
          fmt::format("The result changes with {}, so it depends on whether subnormal numbers are "
                      "kept. That is the option's meaning, and no compiler is at fault.",
                      flushed->setting.variant)));
    }
    // Fast math also flushes to zero, so it is a separate cause only if it gives another result.
    const Row* fast = changed_by(Arithmetic::FastMath);
    if (fast != nullptr && (flushed == nullptr || flushed->result != fast->result)) {
      found_.push_back(between(
          table_, Stage::FastMath, *fast, plain_,
          fmt::format("The result changes with {}: fast math puts approximations in place of "
                      "division, roots and math functions. No compiler is at fault.",
                      fast->setting.variant)));
    }
  }

  /// Sorts the builds by whether they agree with the unoptimised one, contraction aside.
  void weigh_compilers(Diagnosis& diagnosis) const {
    const std::vector<const Row*> builds = table_.all([&](const Setting& each) {
      const bool is_captured = each.form == Form::Ptx && !each.on_gpu && !each.is_shuffled;
      return each.arithmetic == Arithmetic::AsRecorded &&
             (is_captured || (each.form == Form::Source && each.on_gpu == on_gpu_));
    });
    const auto debug =
        std::ranges::find_if(builds, [](const Row* row) { return row->setting.is_debug; });
    std::vector<const Row*> wrong;
    std::vector<const Row*> right;
    for (const Row* row : builds) {
      const bool agrees = debug != builds.end() && table_.gap(*row, **debug) != Gap::Unaccounted;
      (agrees ? right : wrong).push_back(row);
    }
    name_suspect(table_, wrong, right, diagnosis);
  }

  void blame_front_end(const Row& odd, const Row& plain, const std::string& evidence) {
    if (table_.gap(odd, plain) == Gap::NanBits) {
      found_.push_back(
          between(table_, Stage::NanBits, odd, plain,
                  evidence + " Only the NaNs that they hold differ, which is allowed."));
    } else if (table_.gap(odd, plain) != Gap::Rounding) {
      found_.push_back(
          blame(table_, Stage::FrontEnd, odd, plain, evidence,
                "The PTX already differs, by more than its rounding accounts for. That "
                "means a miscompilation or undefined behaviour."));
      if (found_.back().stage == Stage::FrontEnd) {
        weigh_compilers(found_.back());
      }
    } else {
      found_.push_back(between(
          table_, Stage::Approximation, odd, plain,
          evidence +
              " The rounding of its instructions accounts for that, as when a math function is "
              "folded, or comes from another version of the library."));
    }
  }

  /// The captured PTX may have come from another compiler than this machine's.
  void judge_recorded_compiler() {
    const std::vector<const Row*> captured = table_.all([](const Setting& each) {
      return each.form == Form::Ptx || (each.form == Form::Binary && each.on_gpu);
    });
    const Row* on_cpu = build(plain_, Arithmetic::AsRecorded, false);
    const Row* meaning =
        table_.first([](const Setting& each) { return each.form == Form::Ptx && !each.on_gpu; });
    if (captured.empty() || std::ranges::count(captured, plain_.result, &Row::result) != 0) {
      return;
    }
    if (on_gpu_ && on_cpu != nullptr && meaning != nullptr && on_cpu->result == meaning->result) {
      blame_inner_assembler(plain_, *meaning);
      return;
    }
    const Row& other = on_gpu_ || meaning == nullptr ? *captured.front() : *meaning;
    const std::string evidence =
        fmt::format("The result of {} is not that of the captured code.", plain_.setting.name());
    const Row* strict = strict_build(plain_, on_gpu_);
    const Gap effect_of_fusing = strict == nullptr ? Gap::None : table_.gap(*strict, plain_);
    if (effect_of_fusing >= table_.gap(plain_, other)) {
      found_.push_back(between(
          table_, effect_of_fusing == Gap::Unaccounted ? Stage::Unknown : Stage::Contraction,
          plain_, other,
          evidence + " Contraction changes it as much, and two compilers need not fuse the "
                     "same pairs."));
    } else {
      blame_front_end(plain_, other, evidence);
    }
  }

  /// `odd` ran on the GPU and differs from `plain`, though their PTX agrees on the CPU.
  void blame_inner_assembler(const Row& odd, const Row& plain) {
    const std::string evidence =
        fmt::format("The result of {} is not that of {}, though on the CPU their PTX agrees.",
                    odd.setting.name(), plain.setting.name());
    const Nondeterminism& nondeterminism = table_.nondeterminism;
    const bool may_be_fused = nondeterminism.may_fuse && &odd != strict_build(odd, true);
    const Gap gap = table_.gap(odd, plain);
    if (gap == Gap::NanBits || (gap == Gap::Rounding && !nondeterminism.approximate.empty())) {
      blame_front_end(odd, plain, evidence);
    } else if (may_be_fused) {
      found_.push_back(between(table_, gap == Gap::Rounding ? Stage::Contraction : Stage::Unknown,
                               odd, plain,
                               evidence + " Its ptxas may fuse other multiplies and adds."));
    } else if (odd.setting.level == 0 && table_.is_fault(odd)) {
      found_.push_back(between(table_, Stage::Unknown, odd, plain,
                               evidence + " It faults, perhaps only because -G needs more stack."));
    } else {
      found_.push_back(blame(table_, Stage::Optimiser, odd, plain, evidence,
                             "Suspect the ptxas inside that NVRTC; --ptxas tries its levels."));
    }
  }

  void judge_other_compiler(const Row& row) {
    const Row* theirs = strict_build(row, on_gpu_);
    const Row* ours = strict_build(plain_, on_gpu_);
    if (theirs == nullptr || ours == nullptr) {
      return;
    }
    if (theirs->result == ours->result) {
      found_.push_back(
          between(table_, Stage::Contraction, row, plain_,
                  fmt::format("The result of {} differs, but not with --fmad=false: it fuses other "
                              "multiplies and adds, which is allowed.",
                              row.setting.name())));
      return;
    }
    const Row* theirs_on_cpu = strict_build(row, false);
    const Row* ours_on_cpu = strict_build(plain_, false);
    if (theirs_on_cpu != nullptr && ours_on_cpu != nullptr &&
        theirs_on_cpu->result == ours_on_cpu->result) {
      const bool is_theirs = table_.gap(*theirs, *theirs_on_cpu) >= table_.gap(*ours, *ours_on_cpu);
      blame_inner_assembler(is_theirs ? *theirs : *ours, is_theirs ? *ours : *theirs);
      return;
    }
    const bool row_shows_it = table_.gap(row, plain_) == table_.gap(*theirs, *ours);
    blame_front_end(row_shows_it ? row : *theirs, row_shows_it ? plain_ : *ours,
                    fmt::format("{} and {} give different results, even with no contraction.",
                                row.setting.tool, plain_.setting.tool));
  }

  const Table& table_;
  const Row& plain_;  ///< This machine's NVRTC with the recorded options.
  bool on_gpu_;
  std::vector<Diagnosis> found_;
};

}  // namespace

std::vector<Diagnosis> causes_before_ptx(const Table& table) {
  const Row* plain = table.first([&](const Setting& each) {
    return each.form == Form::Source && each.tool == table.own_compiler &&
           each.arithmetic == Arithmetic::AsRecorded;
  });
  return plain == nullptr ? std::vector<Diagnosis>{} : SourceJudge(table, *plain).judge();
}

}  // namespace ptxstep::sweep
