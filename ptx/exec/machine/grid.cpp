#include "ptx/exec/machine/grid.hpp"

#include <algorithm>
#include <list>
#include <thread>

#include <sched.h>

#include "base/progress.hpp"
#include "ptx/exec/machine/worker.hpp"

namespace ptxstep::ptx {
namespace {

unsigned usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&cores));
  }
  return std::max(std::thread::hardware_concurrency(), 1U);
}

/// Linux may leave new threads on their parent's core for longer than a short launch lasts.
void start_on_own_core(std::uint64_t number) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return;
  }
  std::uint64_t skipped = number % static_cast<unsigned>(CPU_COUNT(&allowed));
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && skipped-- == 0) {
      cpu_set_t only;
      CPU_ZERO(&only);
      CPU_SET(core, &only);
      sched_setaffinity(0, sizeof(only), &only);
      sched_setaffinity(0, sizeof(allowed), &allowed);
      return;
    }
  }
}

RunResult gather_result(std::list<Worker>& workers, const LoweredKernel& kernel) {
  RunResult result;
  Notes notes = 0;
  std::optional<std::pair<std::uint64_t, Finding>> unfinished;
  for (Worker& worker : workers) {
    if (worker.error) {
      std::rethrow_exception(worker.error);
    }
    if (worker.fault && !result.fault) {
      result.fault = worker.fault->finding;
      result.access_bytes = worker.fault->access_bytes;
    }
    if (worker.unfinished && (!unfinished || worker.unfinished->first < unfinished->first)) {
      unfinished = worker.unfinished;
    }
    notes |= worker.tally.notes;
    result.thread_instructions += worker.tally.thread_instructions;
    result.printed += worker.tally.printed;
  }
  if (unfinished && !result.fault) {
    result.fault = unfinished->second;
  }
  result.used_atomics = (notes & note_ordered_atomic) != 0;
  for (std::size_t i = 0; i < kernel.approximations.size(); ++i) {
    if (((notes >> (first_approximation_note + i)) & 1U) != 0) {
      result.approximate_instructions.push_back(kernel.approximations[i]);
    }
  }
  std::ranges::sort(result.approximate_instructions);
  return result;
}

/// Whether atomics of different kinds may have updated one address. An add and a max, for example,
/// do not commute.
bool may_have_mixed_updates(const std::list<Worker>& workers) {
  std::map<std::uint32_t, ByteRange> all;
  for (const Worker& worker : workers) {
    for (const auto& [kind, range] : worker.tally.unordered_updates) {
      all[kind].cover(range.begin, range.end);
    }
  }
  return std::ranges::any_of(all, [&](const auto& one) {
    return std::ranges::any_of(all, [&](const auto& other) {
      return one.first != other.first && one.second.overlaps(other.second);
    });
  });
}

struct GridRun {
  RunResult result;
  bool depends_on_order = false;
};

GridRun run_on_threads(const LaunchState& launch, std::uint64_t count, const RunOptions& options) {
  ClusterQueue queue(launch.place, options.blocks);
  queue.skip_to(options.first_cluster);
  const Progress progress("running on the CPU", queue.size(), {}, [&] { return queue.taken(); });
  StopSignal stop(options.timeout_seconds);
  std::list<LaunchState> observed;
  const auto state_for_worker = [&]() -> const LaunchState& {
    if (!options.make_observer) {
      return launch;
    }
    observed.emplace_back(launch).observer = options.make_observer();
    return observed.back();
  };
  std::list<Worker> workers;
  if (count == 1) {
    workers.emplace_back(state_for_worker(), queue, stop, options, 1).run();
  } else {
    // The calling thread runs no clusters: its allocations would share cache lines with the
    // kernel's ops, which all the workers read.
    // Neighbouring blocks share pages, of which each observer that sees them keeps a shadow.
    const std::uint64_t turns = options.make_observer ? 16 : 64;
    const std::uint64_t batch = std::clamp<std::uint64_t>(queue.size() / (turns * count), 1, 64);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (std::uint64_t i = 0; i < count; ++i) {
      threads.emplace_back(
          [&worker = workers.emplace_back(state_for_worker(), queue, stop, options, batch), i] {
            start_on_own_core(i);
            worker.run();
          });
    }
  }
  return {gather_result(workers, *launch.kernel), may_have_mixed_updates(workers)};
}

}  // namespace

std::uint64_t worker_count(const LoweredKernel& kernel, const ThreadPlace& place,
                           const RunOptions& options) {
  if (kernel.needs_block_order || options.observer != nullptr || options.seed != 0) {
    return 1;
  }
  constexpr std::uint64_t max_threads = 1024;
  const std::uint64_t wanted = options.threads != 0 ? options.threads : usable_cores();
  return std::min({wanted, ClusterQueue(place, options.blocks).size(), max_threads});
}

RunResult run_grid(const LaunchState& launch, const RunOptions& options) {
  const std::uint64_t count = worker_count(*launch.kernel, launch.place, options);
  if (count == 1 || options.make_observer) {
    return run_on_threads(launch, count, options).result;
  }
  launch.memory->commit();
  auto [result, depends_on_order] = run_on_threads(launch, count, options);
  if (result.fault ? result.fault->kind == FindingKind::Hang : !depends_on_order) {
    return result;
  }
  // The outcome depended on the timing of the host threads, so run again on one thread.
  launch.memory->roll_back();
  RunResult in_order = run_on_threads(launch, 1, options).result;
  const bool hangs_in_order = in_order.fault && in_order.fault->kind == FindingKind::Hang;
  return result.fault && hangs_in_order ? result : in_order;
}

std::uint64_t max_resident_blocks(const GpuModel& model, const Dim3& block_size,
                                  std::uint32_t multiprocessors) {
  const std::uint64_t warps = divide_up(block_size.volume(), warp_size);
  return multiprocessors *
         std::min<std::uint64_t>(model.resident_warps / warps, model.resident_blocks);
}

}  // namespace ptxstep::ptx
