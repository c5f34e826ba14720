#include "check/cpu/check.hpp"

#include <algorithm>

#include "check/cpu/explainer.hpp"
#include "check/cpu/parallel_check.hpp"

namespace ptxstep::ptx {
namespace {

std::unique_ptr<EventSource> run_checked(CheckJob& job, CheckResult& result,
                                         const Forcing* forcing) {
  for (;;) {
    try {
      result.memory = job.fresh_memory();
      auto source = std::make_unique<EventSource>(job, *result.memory, forcing);
      job.options.observer = source.get();
      result.run = run(job.program, job.launch, *result.memory, job.options);
      return source;
    } catch (const ReadsWereNeeded& needed) {
      job.keep_reads.insert(needed.address);
    }
  }
}

std::optional<ThreadStep> first_fault_of(EventSource& source) {
  return source.checkers().get<FaultChecker>().first_fault();
}

/// Whether the outcome is unchanged with those reads' guards all forced false, and all forced true.
bool ends_alike_either_way(CheckJob& job, const CheckResult& usual, Forcing forcing) {
  for (const bool value : {false, true}) {
    forcing.value = value;
    CheckResult forced;
    try {
      if (first_fault_of(*run_checked(job, forced, &forcing)) || forced.run.fault ||
          forced.run.printed != usual.run.printed) {
        return false;
      }
    } catch (const ForcedTooLong&) {
      return false;
    }
    for (std::size_t i = 0; i < job.regions.size(); ++i) {
      if (forced.memory->contents(i) != usual.memory->contents(i)) {
        return false;
      }
    }
  }
  return true;
}

/// Returns the unwritten reads that decide branches but do not affect the outcome. Library code
/// often compares what lies beyond a partial tile, and later discards the answer.
std::set<ReadKey> harmless_reads(CheckJob& job, EventSource& source, const CheckResult& usual) {
  constexpr std::size_t max_tried_alone = 8;
  const std::vector<ReadKey> keys =
      source.checkers().get<DataFlowChecker>().unwritten().only_branched_on();
  const std::uint64_t max_ticks = 4 * source.ticks() + mib;
  std::set<ReadKey> harmless(keys.begin(), keys.end());
  if (keys.empty() || ends_alike_either_way(job, usual, {harmless, false, max_ticks})) {
    return harmless;
  }
  harmless.clear();
  for (std::size_t i = 0; keys.size() > 1 && i < std::min(keys.size(), max_tried_alone); ++i) {
    if (ends_alike_either_way(job, usual, {{keys[i]}, false, max_ticks})) {
      harmless.insert(keys[i]);
    }
  }
  // If each read is harmless alone, they matter in combination, so none is excused.
  return harmless.size() == keys.size() ? std::set<ReadKey>{} : harmless;
}

void explain_findings(CheckJob& job, std::vector<FindingLog::Entry>& entries) {
  Explainer explainer(job.program.lowered(), entries);
  job.options.observer = &explainer;
  try {
    if (explainer.has_work()) {
      run(job.program, job.launch, *job.fresh_memory(), job.options);
    }
  } catch (const Explainer::Done&) {
    return;
  }
}

/// Finds which threads never use the racing loads that have not been examined yet. Returns whether
/// there are any.
bool find_unused_loads(CheckJob& job, const std::set<Pc>& racing) {
  const LoweredKernel& kernel = job.program.lowered();
  std::vector<LoadTracer::Load> loads;
  for (const Pc pc : racing) {
    const Op& op = kernel.ops[pc];
    if (job.rules.of(op).kind == Rule::Kind::Load && job.unused_loads.examined.insert(pc).second) {
      for (unsigned element = 0; element < op.modes.count; ++element) {
        loads.push_back({pc, element});
      }
    }
  }
  bool is_found = false;
  for (std::size_t first = 0; first < loads.size(); first += LoadTracer::max_loads) {
    const auto some =
        std::span(loads).subspan(first, std::min(LoadTracer::max_loads, loads.size() - first));
    LoadTracer tracer(job.rules, {some.begin(), some.end()});
    job.options.observer = &tracer;
    if (!run(job.program, job.launch, *job.fresh_memory(), job.options).fault) {
      is_found = tracer.add_to(job.unused_loads) || is_found;
    }
  }
  return is_found;
}

/// Runs the launch until its races are only those whose reads matter.
std::unique_ptr<EventSource> run_without_unused_loads(CheckJob& job, CheckResult& result) {
  for (;;) {
    std::unique_ptr<EventSource> source = run_checked(job, result, nullptr);
    if (result.run.fault || first_fault_of(*source) ||
        !find_unused_loads(job, source->checkers().get<RaceChecker>().racing_loads())) {
      return source;
    }
  }
}

/// Lists the races that only a lenient rule of order has kept from being findings.
void add_races_by_the_isa(CheckJob& job, CheckResult& result) {
  job.strictness = Strictness::StrictOrder;
  CheckResult strict;
  for (const auto& entry :
       run_without_unused_loads(job, strict)->checkers().context().log.entries()) {
    if (entry.finding.kind == FindingKind::Race) {
      result.tolerated.push_back(entry.finding);
      result.tolerated.back().message = "by the ISA's rules, " + entry.finding.message;
    }
  }
}

CheckResult check_in_order(CheckJob& job) {
  CheckResult result;
  std::unique_ptr<EventSource> source = run_without_unused_loads(job, result);
  Checkers& checkers = source->checkers();
  const std::optional<ThreadStep> first_fault = first_fault_of(*source);
  const bool has_completed = !result.run.fault && !first_fault;
  checkers.on(LaunchEnd{has_completed});
  const std::set<ReadKey> harmless =
      has_completed ? harmless_reads(job, *source, result) : std::set<ReadKey>{};
  auto& flow = checkers.get<DataFlowChecker>();
  flow.unwritten().finish(harmless);
  std::vector<FindingLog::Entry> entries = checkers.context().log.entries();
  result.has_harmless_branches = !harmless.empty();
  result.footprints = flow.bounds().footprints();
  result.blocks_communicate = checkers.get<PollingChecker>().blocks_communicate();
  result.tolerated = checkers.context().log.tolerated();
  result.has_been_lenient = checkers.context().has_been_lenient;
  result.accesses = checkers.get<RaceChecker>().recorder().result();
  for (const CheckedRegion& each : job.regions) {
    result.unwritten.push_back(flow.still_unwritten(each.region.address.value));
  }
  for (const auto& [number, region] : result.memory->heap().live()) {
    result.unwritten_in_heap[region->address()] = flow.still_unwritten_in_heap(region->address());
  }
  source.reset();

  explain_findings(job, entries);
  for (const FindingLog::Entry& entry : entries) {
    result.findings.push_back({entry.finding, entry.access_bytes, entry.rests_on_debug_info});
  }
  if (!first_fault) {
    if (result.run.fault) {
      result.stopping_finding = result.findings.size();
      result.findings.push_back({*result.run.fault, result.run.access_bytes});
    }
    return result;
  }
  // A GPU would have stopped at the first fault. A later fault may be only a result of continuing.
  const auto is_due_by_then = [&](const FindingLog::Entry& entry) {
    return entry.cause.tick <= first_fault->tick;
  };
  const auto stopping = std::ranges::count_if(entries, is_due_by_then);
  result.stopping_finding = static_cast<std::size_t>(std::max<std::ptrdiff_t>(stopping - 1, 0));
  return result;
}

}  // namespace

CheckResult check(const Program& program, const LaunchInput& launch,
                  const std::vector<CheckedRegion>& regions, const CheckSettings& settings,
                  RunOptions options) {
  CheckJob job{program, launch, regions, settings, std::move(options)};
  find_unused_loads(job, settings.racing_loads);
  std::optional<CheckResult> clean = check_in_parallel(job);
  CheckResult result = clean ? std::move(*clean) : check_in_order(job);
  if (result.has_been_lenient && result.findings.empty()) {
    add_races_by_the_isa(job, result);
  }
  return result;
}

}  // namespace ptxstep::ptx
