// The CPU's result is the reference for the captured PTX. Each machine-code row matches it, differs
// as the PTX allows, or is unexplained. The unexplained rows show which stage is at fault.

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "investigate/sweep/causes.hpp"

namespace ptxstep::sweep {
namespace {

bool is_fresh_build(const Setting& setting) { return setting.form == Form::Ptx && setting.on_gpu; }
bool is_unfused(const Row* row) { return row->setting.arithmetic == Arithmetic::Unfused; }

class MachineCodeJudge {
 public:
  explicit MachineCodeJudge(const Table& table)
      : table_(table),
        nondeterminism_(table.nondeterminism),
        recording_(table.first([](const Setting& each) { return each.form == Form::Recording; })),
        binary_(table.first([](const Setting& each) { return each.form == Form::Binary; })),
        fresh_(table.all(is_fresh_build)),
        meanings_(table.all([](const Setting& each) {
          return each.form == Form::Ptx && !each.on_gpu && !each.is_shuffled;
        })),
        has_cpu_(!meanings_.empty()) {
    // Without a CPU result, the build that is closest to the PTX serves as the reference.
    if (!has_cpu_ && !fresh_.empty()) {
      const auto unfused = std::ranges::find_if(fresh_, is_unfused);
      meanings_.push_back(unfused != fresh_.end() ? *unfused : fresh_.front());
    }
  }

  std::vector<Diagnosis> judge() {
    if (!meanings_.empty()) {
      judge_meanings();
      judge_fresh_builds();
      judge_binary();
    }
    judge_recording();
    return std::move(found_);
  }

 private:
  const Row& nearest_meaning(const Row& row) const {
    return **std::ranges::min_element(
        meanings_, {}, [&](const Row* meaning) { return table_.gap(row, *meaning); });
  }
  Gap distance(const Row& row) const { return table_.gap(row, nearest_meaning(row)); }

  /// Whether the kernel magnifies one rounding into a large difference, as a comparison can.
  bool is_ill_conditioned() const {
    return table_.gap(*meanings_.front(), *meanings_.back()) == Gap::Unaccounted;
  }

  bool has_fresh_build_within(Gap gap) const {
    return std::ranges::any_of(fresh_, [&](const Row* row) { return distance(*row) <= gap; });
  }

  /// The same tool's build at the same level, with contraction forbidden.
  const Row* unfused_twin(const Row& row) const {
    const auto found = std::ranges::find_if(fresh_, [&](const Row* other) {
      return is_unfused(other) && other->setting.tool == row.setting.tool &&
             other->setting.level == row.setting.level;
    });
    return found == fresh_.end() ? nullptr : *found;
  }

  bool may_be_fused(const Row& row) const {
    return nondeterminism_.may_fuse && std::ranges::none_of(fresh_, [&](const Row* other) {
             return is_unfused(other) && other->result == row.result;
           });
  }

  Diagnosis about(const Row& row, Stage stage, const std::string& message) const {
    return between(table_, stage, row, nearest_meaning(row), message);
  }

  void judge_meanings() {
    if (meanings_.front()->result != meanings_.back()->result) {
      found_.push_back(between(
          table_, Stage::Contraction, *meanings_.back(), *meanings_.front(),
          "The result depends on whether a multiply and an add are fused into one rounding. The "
          "PTX allows both, so no compiler is at fault; --fmad=false or __fmul_rn forbids it."));
    }
  }

  std::optional<Diagnosis> excuse_rounding(const Row& row) const {
    const std::string start = fmt::format("Rounding accounts for the difference between {} and {}",
                                          row.setting.name(), nearest_meaning(row).setting.name());
    if (nondeterminism_.depends_on_atomics) {
      return about(row, Stage::Noise,
                   start + ": they depend on the order of the kernel's atomics, which is allowed.");
    }
    const Row* twin = unfused_twin(row);
    const bool fusing_is_all = twin != nullptr && distance(*twin) == Gap::None;
    if (!nondeterminism_.approximate.empty() && !(may_be_fused(row) && fusing_is_all)) {
      return about(row, Stage::Approximation,
                   fmt::format("{}: the kernel runs {}, whose last bits are not fixed.", start,
                               join_at_most(nondeterminism_.approximate, ", ", 3)));
    }
    if (may_be_fused(row)) {
      return about(row, Stage::Contraction,
                   start +
                       ": the PTX leaves an assembler to choose which multiplies and adds "
                       "to fuse.");
    }
    return std::nullopt;
  }

  std::optional<Diagnosis> excuse_unaccounted(const Row& row) const {
    const std::string start =
        fmt::format("The result of {} is further from that of {} than rounding explains",
                    row.setting.name(), nearest_meaning(row).setting.name());
    const Row* twin = unfused_twin(row);
    if (may_be_fused(row) && twin != nullptr && distance(*twin) != Gap::Unaccounted) {
      return about(row, Stage::Unknown,
                   start +
                       ", but not once fusing is forbidden. Either the kernel magnifies "
                       "contraction, as a comparison can, or there is a fault in how it is done.");
    }
    if (may_be_fused(row) && twin == nullptr &&
        (is_ill_conditioned() || (nondeterminism_.may_fuse_otherwise && fresh_.empty()))) {
      return about(row, Stage::Unknown,
                   start +
                       ". Either its machine code is wrong, or it fuses other multiplies and "
                       "adds than the CPU does and the kernel magnifies that.");
    }
    const bool ran_elsewhere = &row == recording_ && table_.recorded_elsewhere;
    if (!nondeterminism_.approximate.empty() &&
        (ran_elsewhere || !has_fresh_build_within(Gap::Rounding))) {
      return about(row, Stage::Unknown,
                   fmt::format("{}. Either its machine code is wrong, or the kernel magnifies the "
                               "allowed error of {}.",
                               start, join_at_most(nondeterminism_.approximate, ", ", 3)));
    }
    if (nondeterminism_.makes_calls && row.setting.level == 0 && table_.is_fault(row)) {
      return about(row, Stage::Unknown,
                   start + ": it faults, perhaps only because unoptimised calls need more stack.");
    }
    return std::nullopt;
  }

  /// Records any excuse that the PTX gives for the row's difference. Returns true if there is none.
  bool is_unexplained(const Row& row) {
    std::optional<Diagnosis> excuse;
    switch (distance(row)) {
      case Gap::None:
        return false;
      case Gap::NanBits:
        excuse = about(row, Stage::NanBits,
                       "The results differ only in which NaN they hold, which PTX leaves open.");
        break;
      case Gap::Rounding:
        excuse = excuse_rounding(row);
        break;
      case Gap::Unaccounted:
        excuse = excuse_unaccounted(row);
        break;
    }
    if (excuse) {
      found_.push_back(*excuse);
    }
    return !excuse;
  }

  void judge_fresh_builds() {
    std::vector<const Row*> wrong;
    std::vector<const Row*> right;
    for (const Row* row : fresh_) {
      (is_unexplained(*row) ? wrong : right).push_back(row);
    }
    if (wrong.empty()) {
      return;
    }
    const Row& odd = *wrong.front();
    if (right.empty()) {
      found_.push_back(about(
          odd, Stage::Unknown,
          "No build gives the CPU's result, not even an unoptimised one. The PTX may do something "
          "undefined, such as divide an integer by zero; or every assembler is wrong, or the "
          "CPU."));
      return;
    }
    // An unfused build adds nothing to the plain build of the same optimisation level.
    if (!std::ranges::all_of(wrong, is_unfused)) {
      std::erase_if(wrong, is_unfused);
    }
    const Row* captured = binary_ != nullptr ? binary_ : recording_;
    const bool is_shared = captured != nullptr && captured->result == odd.result;
    found_.push_back(blame(
        table_, Stage::Optimiser, odd, nearest_meaning(odd),
        fmt::format("The result of {} is not that of {}{} the other builds.{}", name_rows(wrong),
                    has_cpu_ ? "the CPU" : "", has_cpu_ ? " and" : "",
                    is_shared ? " It is that of " + captured->setting.name() + "." : ""),
        "Neither a race nor rounding explains it: that machine code does not do what the PTX says, "
        "unless the PTX does something undefined that the checkers do not look for."));
  }

  void judge_binary() {
    const bool recorded_a_binary = recording_ != nullptr && recording_->setting.on_gpu;
    const Row* captured = binary_ == nullptr && recorded_a_binary ? recording_ : binary_;
    if (captured == nullptr || std::ranges::count(fresh_, captured->result, &Row::result) != 0 ||
        !is_unexplained(*captured)) {
      return;
    }
    const std::string evidence =
        fresh_.empty() ? fmt::format("The result of {} is not what the PTX gives on the CPU.",
                                     captured->setting.name())
                       : fmt::format("The result of {} is not what {}fresh builds of the PTX give.",
                                     captured->setting.name(), has_cpu_ ? "the CPU and " : "");
    if (!table_.ptx_mismatch.empty()) {
      found_.push_back(about(*captured, Stage::Unknown,
                             fmt::format("{} But {}, so they need not be the same program.",
                                         evidence, table_.ptx_mismatch)));
      return;
    }
    found_.push_back(blame(
        table_, Stage::Binary, *captured, nearest_meaning(*captured), evidence,
        std::string("Neither a race nor rounding explains it: the machine code disagrees with its "
                    "PTX. ") +
            (fresh_.empty() ? "A sweep on a GPU would show whether it does so on every run, and "
                              "whether fresh builds do too."
                            : "Suspect the ptxas that built it; --ptxas tries one.")));
  }

  /// Compares the recording with the same code on this machine.
  void judge_recording() {
    if (recording_ == nullptr) {
      return;
    }
    const Row* again = binary_;
    if (!recording_->setting.on_gpu) {
      again = has_cpu_ ? meanings_.front() : nullptr;
    }
    if (again == nullptr || again->result == recording_->result) {
      return;
    }
    // Another GPU runs different machine code, which may differ in other ways that the PTX allows.
    if (table_.recorded_elsewhere && !meanings_.empty() && !is_unexplained(*recording_)) {
      return;
    }
    const bool is_rounding = table_.gap(*recording_, *again) != Gap::Unaccounted;
    if (is_rounding && nondeterminism_.depends_on_atomics) {
      found_.push_back(
          between(table_, Stage::Noise, *recording_, *again,
                  "The recording is off by what rounding accounts for, and depends on the "
                  "order of the kernel's atomics, which is allowed."));
      return;
    }
    found_.push_back(blame(
        table_, Stage::Recording, *recording_, *again,
        fmt::format("The recorded result is not what {} gives here.", again->setting.name()),
        table_.recorded_elsewhere
            ? "It came from another model of GPU, which may have run other machine code: sweep "
              "there."
            : "Suspect that machine or its driver, other work that wrote to the same memory, or "
              "something rare, which more of --repeat may catch."));
  }

  const Table& table_;
  const Nondeterminism& nondeterminism_;
  const Row* recording_;
  const Row* binary_;
  std::vector<const Row*> fresh_;
  /// The reference rows: fused, then unfused if that can differ.
  std::vector<const Row*> meanings_;
  bool has_cpu_;
  std::vector<Diagnosis> found_;
};

}  // namespace

std::vector<Diagnosis> causes_after_ptx(const Table& table) {
  return MachineCodeJudge(table).judge();
}

}  // namespace ptxstep::sweep
