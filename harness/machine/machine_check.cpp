#include "harness/machine/machine_check.hpp"

#include <chrono>

#include "base/text.hpp"
#include "harness/launch/nan_detector.hpp"
#include "harness/launch/tensor_bounds.hpp"
#include "harness/machine/disassembly.hpp"
#include "harness/machine/neighbour_overruns.hpp"
#include "harness/machine/patch_runs.hpp"
#include "harness/machine/site_findings.hpp"
#include "ptx/exec/async/tensor_map.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Each is confirmed by a run of its own.
constexpr std::size_t max_unwritten_suspects = 16;

bool have_same_results(const Outcome& a, const Outcome& b) {
  return a.fault.has_value() == b.fault.has_value() && a.changed == b.changed;
}

bool is_beside_a_buffer(const Launch& launch, std::uint64_t address) {
  return std::ranges::any_of(launch.buffers, [&](const Buffer& buffer) {
    return !buffer.is_variable() &&
           align_down(buffer.address.value, patch::mapping_size) <= address &&
           address < align_up(buffer.address.value + buffer.size(), patch::mapping_size);
  });
}

/// Whether the parameters hold tensor maps, and each lies inside one buffer.
bool tensor_maps_fit(const Launch& launch) {
  const AddressMap addresses(launch.buffers);
  const ByteSpan bytes = launch.parameter_bytes;
  bool has_any = false;
  for (std::size_t at = 0; at + ptx::tensor_map_bytes <= bytes.size(); at += 8) {
    const auto place = addresses.resolve({load<std::uint64_t>(bytes, at)});
    std::string problem;
    const ptx::TensorMap map =
        place ? ptx::decode_tensor_map(&bytes[at], problem) : ptx::TensorMap();
    if (!place || !problem.empty()) {
      continue;
    }
    const Buffer& buffer = launch.buffers[place->buffer];
    std::uint64_t end = place->offset + map.pitches[0];
    for (std::uint32_t i = 0; i < map.rank; ++i) {
      end += static_cast<std::uint64_t>(map.sizes[i] - 1) * map.pitches[i];
    }
    if (end > buffer.size() || is_margin(buffer)) {
      return false;
    }
    has_any = true;
  }
  return has_any;
}

class MachineCheck {
 public:
  MachineCheck(const Launch& launch, PatchedKernel& patched, Outcome& outcome)
      : launch_(launch),
        patched_(patched),
        code_(patched.code()),
        runs_(launch, patched),
        outcome_(outcome),
        checks_(outcome.checks.emplace()) {}

  void run() {
    try {
      const PatchRuns::Survey survey = check_accesses();
      check_blocks(survey);
      check_global_races(survey);
    } catch (const Error& error) {
      checks_.problem = error.what();
    }
    checks_.not_possible.insert(checks_.not_possible.end(),
                                {Check::ArrayBounds, Check::UnwrittenValues, Check::MissingFences});
  }

 private:
  void add(std::vector<Finding> findings) {
    // Blocks that are logged in separate runs may have the same fault.
    for (Finding& finding : findings) {
      const auto is_same = [&](const Finding& other) {
        return other.kind == finding.kind && other.pc == finding.pc;
      };
      if (std::ranges::none_of(outcome_.findings, is_same)) {
        outcome_.findings.push_back(std::move(finding));
      }
    }
  }

  void rule_out(Check check, std::string reason) {
    checks_.not_possible.push_back(check);
    outcome_.caveats.push_back(std::move(reason));
  }

  PatchRuns::Survey check_accesses() {
    std::optional<WrittenNan> nan = find_written_nan(launch_, outcome_);
    nan = nan && !nan->is_inherited ? nan : std::nullopt;
    PatchRuns::Survey survey = runs_.survey(nan ? nan->element.begin : 0);
    checks_.bounds_milliseconds = survey.milliseconds;
    const std::size_t unjudged = std::erase_if(survey.sites, [&](const patch::Site& site) {
      return site.offence == patch::Offence::Outside && site.space == patch::Space::Global &&
             !runs_.knows_all_memory() && !is_beside_a_buffer(launch_, site.address);
    });
    if (unjudged != 0) {
      outcome_.caveats.emplace_back(
          "it accesses memory outside its buffers that may be the heap or the compiler's tables, "
          "so those accesses cannot be judged");
    }
    note_unchecked_views(launch_, outcome_);
    std::vector<Finding> bad = describe_bad_accesses(launch_, runs_.logged_launch(), survey.sites);
    if (bad.empty()) {
      bad = find_overruns_into_neighbours(launch_, patched_);
    }
    // These say more than the bytes that the plain run left outside its buffers.
    if (!bad.empty()) {
      outcome_.findings.clear();
    }
    add(std::move(bad));
    const auto store = std::ranges::find_if(survey.sites, [](const patch::Site& site) {
      return site.offence == patch::Offence::Watched && site.direction != patch::Direction::Load;
    });
    // A kernel that reads and computes nothing writes constants, as a fill does.
    if (nan &&
        (survey.has_use(patch::was_loaded | patch::had_atomics) || code_.has_float_arithmetic())) {
      if (store != survey.sites.end()) {
        nan->finding.take_place_of(finding_at(*store, runs_.logged_launch()));
      }
      add({nan->finding});
    }
    checks_.ran = {Check::Bounds, Check::Alignment, Check::Nan};
    if (code_.uses_tensor_maps() && !tensor_maps_fit(launch_)) {
      rule_out(Check::TensorMapBounds,
               "copies through tensor maps are not visible, and some of its maps are not "
               "parameters, or extend beyond their tensors");
    }
    return survey;
  }

  void check_blocks(const PatchRuns::Survey& survey) {
    const std::size_t findings_before = outcome_.findings.size();
    const auto start = std::chrono::steady_clock::now();
    std::vector<ptx::UnwrittenRead> suspects;
    const std::vector<std::uint32_t> distinct = runs_.find_distinct_blocks();
    std::span<const std::uint32_t> rest = distinct;
    for (std::size_t batch = rest.size(); !rest.empty();) {
      const auto some = rest.first(std::min(batch, rest.size()));
      const std::optional<PatchRuns::Log> log = runs_.log_blocks(some);
      if (!log && some.size() == 1) {
        throw UnsupportedError("block {} has more events than the log has room for",
                               to_string(position_in(launch_.shape.grid, some.front())));
      }
      if (!log) {
        batch = divide_up(some.size(), 4);
        continue;
      }
      ptx::LogVerdict verdict = ptx::check_log(runs_.logged_launch(), *log);
      add(describe_bad_accesses(launch_, runs_.logged_launch(), verdict.underruns));
      add(std::move(verdict.findings));
      std::ranges::move(verdict.unwritten_reads, std::back_inserter(suspects));
      rest = rest.subspan(some.size());
    }
    const std::chrono::duration<double, std::milli> taken =
        std::chrono::steady_clock::now() - start;
    checks_.shared_races_milliseconds = taken.count();
    checks_.ran.insert(checks_.ran.end(), {Check::SharedRaces, Check::Barriers});
    if (code_.uses_tensor_maps() || code_.has_asynchronous_products() ||
        survey.has_remote_accesses || !code_.arrivals().empty()) {
      rule_out(
          Check::AsynchronousRaces,
          "machine code does not show tensor maps, asynchronous matrix products, bar.arrive or "
          "other blocks' shared memory, so races that involve them can be missed");
    }
    // A load that races with its store may run first. That is not also a read of unwritten memory.
    if (outcome_.findings.size() == findings_before) {
      confirm_unwritten_reads(suspects);
    }
  }

  /// Correct code reads past a partial tile and drops the value. So a read counts only if the
  /// results depend on what the memory held.
  void confirm_unwritten_reads(std::span<const ptx::UnwrittenRead> suspects) {
    constexpr std::uint8_t poison = 0xFF;
    const ByteRange all = runs_.logged_launch().shared;
    const Outcome with_zeros = suspects.empty() ? Outcome() : runs_.run_with_shared_memory(all, 0);
    const auto matters = [&](ByteRange part) {
      return !have_same_results(with_zeros, runs_.run_with_shared_memory(part, poison));
    };
    if (suspects.empty() || !matters(all)) {
      checks_.ran.push_back(Check::UnwrittenShared);
      return;
    }
    for (int again = 0; again < 3; ++again) {
      if (!have_same_results(with_zeros, runs_.run_with_shared_memory(all, 0))) {
        rule_out(Check::UnwrittenShared,
                 "it may read unwritten shared memory, but its results differ from run to run, so "
                 "whether that matters cannot be told");
        return;
      }
    }
    checks_.ran.push_back(Check::UnwrittenShared);
    const auto tried = suspects.first(std::min(suspects.size(), max_unwritten_suspects));
    const auto guilty = std::ranges::find_if(
        tried, [&](const auto& read) { return tried.size() == 1 || matters(read.bytes); });
    Finding finding = guilty != tried.end() ? guilty->finding : suspects.front().finding;
    finding.message += "; the results change with what that memory held";
    finding.is_suspicion = guilty == tried.end();
    add({finding});
  }

  void check_global_races(const PatchRuns::Survey& survey) {
    // Without a fence, no strong access orders any other.
    if (code_.has_fence() && (survey.has_use(patch::had_atomics) || code_.calls_malloc() ||
                              code_.may_signal_in_shared_memory() || code_.has_strong_store())) {
      rule_out(Check::GlobalRaces,
               "its threads may synchronise through memory, and fences are not seen in machine "
               "code, so races in global memory cannot be judged");
      return;
    }
    const std::optional<PatchRuns::Log> log = runs_.log_contended_words(survey);
    if (!log) {
      throw UnsupportedError("more threads share words of global memory than the log has room for");
    }
    std::vector<Finding> findings = ptx::check_log(runs_.logged_launch(), *log).findings;
    std::erase_if(findings, [&](const Finding& finding) {
      // Blocks that share a cluster meet at its barrier, and the log does not join them.
      const bool spans_blocks = finding.other && finding.other->block != finding.block;
      return finding.kind != FindingKind::Race || (spans_blocks && code_.has_cluster_barrier());
    });
    add(std::move(findings));
    if (code_.has_cluster_barrier()) {
      rule_out(Check::GlobalRaces,
               "its blocks meet at cluster barriers, so races between blocks cannot be judged");
    } else {
      checks_.ran.push_back(Check::GlobalRaces);
    }
  }

  const Launch& launch_;
  PatchedKernel& patched_;
  const ptx::MachineCode& code_;
  PatchRuns runs_;
  Outcome& outcome_;
  CheckCoverage& checks_;
};

std::optional<Finding> explain_bad_access(const Launch& launch, const PatchRuns& runs,
                                          std::vector<patch::Site> sites) {
  const auto is_outside_buffers = [](const patch::Site& site) {
    return site.offence == patch::Offence::Outside && site.space == patch::Space::Global;
  };
  // An access beside a buffer is wrong too, but the GPU lets it pass.
  const auto passes = [&](const patch::Site& site) {
    return is_outside_buffers(site) && is_beside_a_buffer(launch, site.address);
  };
  if (!std::ranges::all_of(sites, passes)) {
    std::erase_if(sites, passes);
  }
  // Such a run went on to its fault, so the last access is the likeliest.
  const bool is_guess = !runs.knows_all_memory() && std::ranges::all_of(sites, is_outside_buffers);
  if (is_guess) {
    std::ranges::reverse(sites);
  } else if (!runs.knows_all_memory()) {
    std::erase_if(sites, is_outside_buffers);
  }
  std::vector<Finding> findings = describe_bad_accesses(launch, runs.logged_launch(), sites);
  if (findings.empty()) {
    return std::nullopt;
  }
  if (is_guess) {
    findings.front().is_suspicion = true;
    findings.front().message +=
        "; the kernel may also use the heap or its compiler's tables, so another access may be the "
        "one that faulted";
  }
  return findings.front();
}

std::optional<Finding> explain_trap(const ptx::LoggedLaunch& logged,
                                    const std::vector<patch::Site>& sites) {
  if (const auto trap = std::ranges::find(sites, patch::Offence::Trap, &patch::Site::offence);
      trap != sites.end()) {
    Finding finding = finding_at(*trap, logged);
    finding.kind = FindingKind::Trap;
    finding.message = "the kernel ran a trap instruction";
    return finding;
  }
  if (const auto site =
          std::ranges::find(sites, patch::Offence::BarrierCount, &patch::Site::offence);
      site != sites.end()) {
    Finding finding = finding_at(*site, logged);
    finding.kind = FindingKind::Barrier;
    finding.message = fmt::format(
        "the GPU met an illegal instruction, most likely this barrier: it expects {} threads, and "
        "another warp gave it a count of {}",
        site->size, site->address);
    return finding;
  }
  return std::nullopt;
}

}  // namespace

bool can_be_located(const Finding& fault) {
  return !fault.pc && is_among(fault.kind, {FindingKind::OutOfBounds, FindingKind::Misaligned,
                                            FindingKind::Trap});
}

void locate_fault(const Launch& launch, PatchedKernel& patched, Outcome& outcome) {
  PatchRuns runs(launch, patched);
  const FindingKind kind = outcome.fault.value().kind;
  const std::vector<patch::Site> sites = runs.find_offences(kind);
  std::optional<Finding> found =
      kind == FindingKind::Trap ? explain_trap(runs.logged_launch(), sites) : std::nullopt;
  // The GPU has other names for some bad accesses to shared and local memory.
  found = found ? found : explain_bad_access(launch, runs, sites);
  if (!found) {
    outcome.caveats.emplace_back(
        "no instruction that can be instrumented explains the fault; a tensor map or a call may "
        "have caused it");
    return;
  }
  outcome.fault = std::move(found);
  add_disassembly(patched.code(), {&*outcome.fault, 1});
}

void check_machine_code(const Launch& launch, PatchedKernel& patched, Outcome& outcome) {
  MachineCheck(launch, patched, outcome).run();
  add_disassembly(patched.code(), outcome.findings);
}

}  // namespace ptxstep
