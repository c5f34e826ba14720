#include "ptx/exec/machine/grid.hpp"

#include <algorithm>
#include <cfenv>
#include <list>
#include <thread>

#include <sched.h>

#include "base/text.hpp"
#include "ptx/exec/machine/block.hpp"
#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {
namespace {

unsigned usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) {
    return static_cast<unsigned>(CPU_COUNT(&cores));
  }
  return std::max(std::thread::hardware_concurrency(), 1U);
}

/// One host thread's share of a launch. Workers take blocks in rising order.
class alignas(64) Worker {
 public:
  Worker(const LaunchState& launch, std::atomic<std::uint64_t>& next_block, StopSignal& stop)
      : launch_(launch), next_block_(next_block), stop_(stop) {}

  void run() {
    // The host program may have asked for another rounding, or for subnormals to be flushed.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    try {
      run_blocks();
    } catch (const Fault& caught) {
      fault = caught;
      stop_.raise();
    } catch (...) {
      error = std::current_exception();
      stop_.raise();
    }
    std::fesetenv(&environment);
  }

  Tally tally;
  std::optional<Fault> fault;
  std::exception_ptr error;
  std::optional<std::pair<std::uint64_t, Finding>> unfinished;  // Its lowest block, if stopped.

 private:
  /// Blocks run one after another. More are let in only while all that are in seem to be waiting.
  void run_blocks() {
    while (!resident_.empty() || admit()) {
      const std::size_t count = resident_.size();
      for (auto block = resident_.begin(); block != resident_.end();) {
        const Block::Status status = block->run(stop_);
        if (status == Block::Status::Stopped) {
          note_unfinished();
          return;
        }
        const auto current = block++;
        if (status == Block::Status::Finished) {
          spare_.splice(spare_.begin(), resident_, current);
        }
      }
      const std::size_t wanted = resident_.size() == count ? 2 * count : 0;
      while (resident_.size() < wanted && admit()) {
      }
    }
  }

  bool admit() {
    if (resident_.size() >= std::min(most_resident_blocks(launch_.place.block_size), room())) {
      return false;
    }
    const std::uint64_t number = next_block_++;
    if (number >= launch_.place.grid_size.volume()) {
      return false;
    }
    if (spare_.empty()) {
      spare_.emplace_back(launch_, tally);
    }
    resident_.splice(resident_.end(), spare_, spare_.begin());
    resident_.back().start(number);
    return true;
  }

  /// How many blocks fit in the host memory set aside for them.
  std::uint64_t room() const {
    const LoweredKernel& kernel = *launch_.kernel;
    const std::uint64_t frame = kernel.functions.at(kernel.address).frame_size;
    const std::uint64_t warp = sizeof(Warp) + launch_.registers.size() + warp_size * frame;
    const std::uint64_t warps = divide_up(launch_.place.block_size.volume(), warp_size);
    return std::max<std::uint64_t>(gib / (warps * warp + launch_.shared_end), 1);
  }

  void note_unfinished() {
    const bool is_held_back = next_block_ < launch_.place.grid_size.volume() &&
                              resident_.size() > 1 && resident_.size() == room();
    if (is_held_back) {
      throw UnsupportedError(
          "{}: the blocks of this launch wait for one another, and the CPU has room for only {}",
          launch_.kernel->file_name, room());
    }
    unfinished.emplace(resident_.front().number(), resident_.front().describe_hang());
  }

  const LaunchState& launch_;
  std::atomic<std::uint64_t>& next_block_;
  StopSignal& stop_;
  std::list<Block> resident_;
  std::list<Block> spare_;
};

RunResult gather_result(std::list<Worker>& workers, const LoweredKernel& kernel,
                        const RunOptions& options) {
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
    result.fault->message =
        fmt::format("still running after {:g} s", options.timeout_seconds.value_or(0));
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

RunResult run_on_threads(const LaunchState& launch, std::uint64_t count,
                         const RunOptions& options) {
  std::atomic<std::uint64_t> next_block = 0;
  StopSignal stop(options.timeout_seconds);
  std::list<Worker> workers;
  {
    Worker& own = workers.emplace_back(launch, next_block, stop);
    std::vector<std::jthread> threads;
    for (std::uint64_t i = 1; i < count; ++i) {
      threads.emplace_back(&Worker::run, &workers.emplace_back(launch, next_block, stop));
    }
    own.run();
  }
  return gather_result(workers, *launch.kernel, options);
}

}  // namespace

RunResult run_grid(const LaunchState& launch, const RunOptions& options) {
  constexpr std::uint64_t most_threads = 1024;
  const std::uint64_t wanted = options.threads != 0 ? options.threads : usable_cores();
  const std::uint64_t count = std::min({wanted, launch.place.grid_size.volume(), most_threads});
  if (count == 1 || launch.kernel->needs_block_order) {
    return run_on_threads(launch, 1, options);
  }
  launch.memory->commit();
  RunResult result = run_on_threads(launch, count, options);
  if (!result.fault || result.fault->kind == FindingKind::Hang) {
    return result;
  }
  // Which block faulted first, and what the others had written by then, was a matter of timing.
  launch.memory->roll_back();
  RunResult in_order = run_on_threads(launch, 1, options);
  return in_order.fault && in_order.fault->kind == FindingKind::Hang ? result : in_order;
}

std::uint64_t most_resident_blocks(const Dim3& block_size) {
  const std::uint64_t warps = divide_up(block_size.volume(), warp_size);
  return multiprocessor_count * std::min<std::uint64_t>(64 / warps, 32);
}

}  // namespace ptxstep::ptx
