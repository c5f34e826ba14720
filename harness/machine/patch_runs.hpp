#pragma once

#include "base/range_set.hpp"
#include "check/machine/log_check.hpp"
#include "harness/machine/patched_kernel.hpp"

namespace ptxstep {

/// Runs a patched launch in each of the patches' modes, and reads back what they noted. The
/// functions that return no outcome throw Error if the run faults.
class PatchRuns {
 public:
  PatchRuns(const Launch& launch, PatchedKernel& patched)
      : launch_(launch), code_(patched.code()), patched_(patched) {}

  /// As of the last run.
  const ptx::LoggedLaunch& logged_launch() const { return logged_.value(); }
  /// Whether every place that the kernel may rightly access has a range.
  bool knows_all_memory() const { return knows_all_memory_; }

  /// What makes the launch fault in that way.
  std::vector<patch::Site> find_offences(FindingKind fault);
  /// The bad accesses, and those to the byte at `watched`, up to any fault.
  std::vector<patch::Site> find_accesses(std::uint64_t watched = 0);

  struct Footprint {
    RangeSet read;     ///< In cells, which are larger for a larger launch.
    RangeSet written;  ///< In whole buffers.
  };
  /// Here and below, no `blocks` means all. It holds what was accessed up to any fault.
  Footprint measure_footprint(std::span<const std::uint32_t> blocks);

  struct Survey {
    std::vector<patch::Site> sites;
    std::map<std::string, std::uint32_t> uses;  ///< Each buffer's patch::Range::uses.
    bool has_remote_accesses = false;
    double milliseconds = 0;

    bool has_use(std::uint32_t use) const {
      return std::ranges::any_of(uses, [&](const auto& each) { return (each.second & use) != 0; });
    }
  };
  /// `watched` is the address of a byte whose accesses are wanted, or 0.
  Survey survey(std::uint64_t watched);
  /// One block for each way in which blocks use shared memory and barriers.
  std::vector<std::uint32_t> find_distinct_blocks();

  using Log = std::vector<std::uint32_t>;
  /// These return nothing if the log has no room for all the events.
  std::optional<Log> log_blocks(std::span<const std::uint32_t> blocks);
  std::optional<Log> log_stores(std::span<const std::uint32_t> blocks, std::uint64_t max_bytes);
  /// It is empty if no word is written by one thread and touched by another.
  std::optional<Log> log_contended_words(const Survey& survey);

  /// Each block's shared memory starts as zeros, with `byte` in that part.
  Outcome run_with_shared_memory(ByteRange part, std::uint8_t byte);

 private:
  class Plan;

  Plan start_plan(std::uint32_t modes, std::span<const std::uint32_t> chosen_blocks = {},
                  patch::PatchSet set = patch::PatchSet::Everything);
  void run_to_the_end(const Plan& plan);
  std::pair<Plan, PatchedOutcome> check_bounds(std::uint64_t watched);
  std::optional<Log> read_log();
  template <typename T>
  std::vector<T> read_array(std::uint64_t offset, std::size_t count);

  const Launch& launch_;
  const ptx::MachineCode& code_;
  PatchedKernel& patched_;
  std::optional<ptx::LoadedCode> loaded_;
  std::optional<ptx::LoggedLaunch> logged_;
  bool knows_all_memory_ = false;
};

}  // namespace ptxstep
