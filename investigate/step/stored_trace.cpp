#include "investigate/step/stored_trace.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "investigate/step/live_tracer.hpp"
#include "investigate/step/machine_trace.hpp"
#include "investigate/step/places.hpp"

namespace ptxstep {
namespace {

using KernelPointer = std::shared_ptr<const ptx::TracedKernel>;

constexpr std::size_t max_chosen_blocks = 4;

TracedThreads packed(ThreadRange range, const std::vector<ThreadRecords>& threads) {
  ThreadRecords all;
  for (const ThreadRecords& records : threads) {
    all.insert(all.end(), records.begin(), records.end());
    all.emplace_back();
  }
  return {range.first, range.count, Blob::from_bytes(std::as_bytes(std::span(all)))};
}

std::vector<ThreadRecords> unpacked(const TracedThreads& stored, ThreadRange wanted) {
  std::vector<ThreadRecords> threads(wanted.count);
  BlobReader reader(stored.records);
  std::uint64_t thread = stored.first;
  for (std::uint64_t at = 0;
       at + sizeof(ptx::Record) <= stored.records.size() && thread < wanted.end();
       at += sizeof(ptx::Record)) {
    if (const auto record = reader.value_at<ptx::Record>(at);
        record.kind == ptx::RecordKind::None) {
      ++thread;
    } else if (thread >= wanted.first) {
      threads[thread - wanted.first].push_back(record);
    }
  }
  return threads;
}

class TraceStorer {
 public:
  TraceStorer(const Side& side, KernelPointer kernel, ptx::Detail detail)
      : side_(side),
        kernel_(std::move(kernel)),
        tracer_(side, kernel_, detail),
        block_size_(side.launch.shape.block.volume()),
        trace_{.is_light = tracer_.is_light(), .is_repeatable = side.is_repeatable} {}

  StoredTrace make(const std::vector<Dim3>& blocks, const std::optional<Outcome>& reference) {
    std::set<std::uint64_t> firsts;
    for (const Dim3& block : blocks) {
      firsts.insert(first_thread_of(side_.launch.shape, block));
    }
    if (side_.outcome.fault) {
      firsts.insert(
          first_thread_of(side_.launch.shape, side_.outcome.fault->block.value_or(Dim3{0, 0, 0})));
    } else {
      trace_.hashes = tracer_.hashes();
      trace_.hashing_milliseconds = tracer_.milliseconds();
      if (add_whole_grid()) {
        return trace_;
      }
      for (const std::uint64_t thread : unusual_threads(reference)) {
        firsts.insert(thread / block_size_ * block_size_);
      }
    }
    for (const std::uint64_t first : firsts) {
      trace_.threads.push_back(packed({first, block_size_}, tracer_.records({first, block_size_})));
    }
    return trace_;
  }

 private:
  bool add_whole_grid() {
    const ThreadRange all{0, side_.launch.shape.grid.volume() * block_size_};
    const std::uint64_t room = max_record_bytes / sizeof(ptx::Record) / all.count;
    if (room < kernel_->sites().size() / 4 + 8) {
      return false;
    }
    const std::vector<ThreadRecords> threads = tracer_.records(all);
    if (std::ranges::any_of(threads,
                            [&](const ThreadRecords& each) { return each.size() + 1 >= room; })) {
      return false;
    }
    trace_.threads.push_back(packed(all, threads));
    return true;
  }

  std::vector<std::uint64_t> unusual_threads(const std::optional<Outcome>& reference) {
    std::vector<std::uint64_t> threads{0};
    const auto add_differing = [&](const Blob& other) {
      std::ranges::copy(
          compare_hashes(trace_.hashes, other, block_size_, max_chosen_blocks).threads,
          std::back_inserter(threads));
    };
    if (reference && reference->trace) {
      add_differing(reference->trace->hashes);
    }
    // With the same inputs, the other side of a later `step` will likely match this run or the CPU.
    if (side_.info.kind != "cpu") {
      const Side cpu = on_cpu(side_);
      if (!cpu.outcome.fault && !is_same_result(cpu.outcome, side_.outcome)) {
        add_differing(LiveTracer(cpu, kernel_, ptx::Detail::Everything).hashes());
      }
    }
    return threads;
  }

  const Side& side_;
  KernelPointer kernel_;
  LiveTracer tracer_;
  std::uint64_t block_size_;
  StoredTrace trace_;
};

class StoredTracer final : public Tracer {
 public:
  StoredTracer(const Side& side, KernelPointer kernel)
      : side_(side), trace_(side.outcome.trace.value()), kernel_(std::move(kernel)) {
    if (!trace_.problem.empty()) {
      throw TraceError(trace_.problem);
    }
  }

  Blob hashes() override { return trace_.hashes; }
  bool is_light() const override { return trace_.is_light; }

  std::optional<Blob> hashes_within(std::size_t buffer, ByteRange bytes) override {
    // Which thread stores where seldom depends on the device, so the CPU finds the threads. The
    // stored records then show whether it was right.
    if (stand_in() == nullptr) {
      return std::nullopt;
    }
    if (!finder_) {
      // Any run will do, even if a race changes its outputs.
      any_run_ = cpu_;
      any_run_->is_repeatable = false;
      finder_.emplace(*any_run_, kernel_, ptx::Detail::Everything);
    }
    return finder_->hashes_within(buffer, bytes);
  }

  std::vector<ThreadRecords> records(ThreadRange threads) override {
    for (const TracedThreads& stored : trace_.threads) {
      if (stored.first <= threads.first && threads.end() <= stored.first + stored.count) {
        return unpacked(stored, threads);
      }
    }
    const std::uint64_t block_size = side_.launch.shape.block.volume();
    const std::uint64_t first = threads.first / block_size * block_size;
    const std::uint64_t count = divide_up(threads.end(), block_size) * block_size - first;
    const auto part_of = [&](const Blob& hashes) {
      return hashes.read(first * sizeof(std::uint32_t), count * sizeof(std::uint32_t));
    };
    if (stand_in() != nullptr && stand_in()->hashes().size() == trace_.hashes.size() &&
        part_of(stand_in()->hashes()) == part_of(trace_.hashes)) {
      return stand_in()->records(threads);
    }
    const Dim3 block = position_in(side_.launch.shape.grid, first / block_size);
    throw TraceError(
        "the trace in {} lacks block {} (`replay --trace --trace-block {},{},{}` adds it)",
        side_.label, to_string(block), block.x, block.y, block.z);
  }

 private:
  LiveTracer* stand_in() {
    if (!cpu_) {
      cpu_ = on_cpu(side_);
      if (!cpu_->outcome.fault) {
        stand_in_.emplace(*cpu_, kernel_, ptx::Detail::Everything);
      }
    }
    return stand_in_ ? &*stand_in_ : nullptr;
  }

  const Side& side_;
  const StoredTrace& trace_;
  KernelPointer kernel_;
  std::optional<Side> cpu_;
  std::optional<LiveTracer> stand_in_;
  std::optional<Side> any_run_;
  std::optional<LiveTracer> finder_;
};

StoredTrace trace_of(Side& side, const std::vector<Dim3>& blocks,
                     const std::optional<Outcome>& reference) {
  const KernelPointer kernel = traced_kernel_of(side.launch);
  if (side.outcome.fault && side.outcome.fault->kind == FindingKind::Hang) {
    throw TraceError("a launch that hangs leaves no trace");
  }
  if (side.outcome.fault && !side.outcome.fault->ptx_line) {
    side.outcome.fault =
        LiveTracer(side, kernel, ptx::Detail::Memory).locate_fault().value_or(*side.outcome.fault);
  }
  try {
    return TraceStorer(side, kernel, ptx::Detail::Everything).make(blocks, reference);
  } catch (const TracingChangesResult&) {
    return TraceStorer(side, kernel, ptx::Detail::Memory).make(blocks, reference);
  }
}

void attach_trace(Side& side, const std::vector<Dim3>& blocks,
                  const std::optional<Outcome>& reference, std::vector<std::string>& notes) {
  const Dim3& grid = side.launch.shape.grid;
  for (const Dim3& block : blocks) {
    if (block.x >= grid.x || block.y >= grid.y || block.z >= grid.z) {
      throw InputError("--trace-block: there is no block {} in a grid of {}", to_string(block),
                       to_string(grid));
    }
  }
  StoredTrace trace;
  try {
    trace = side.launch.code->has_ptx() ? trace_of(side, blocks, reference)
                                        : trace_of_machine_code(side, blocks, reference);
  } catch (const TraceError& error) {
    trace.problem = error.what();
  } catch (const UnsupportedError& error) {
    trace.problem = error.what();
  }
  std::uint64_t threads = 0;
  for (const TracedThreads& each : trace.threads) {
    threads += each.count;
  }
  const std::uint64_t traced_blocks =
      threads / side.launch.shape.block.volume() + RangeSet(trace.blocks_with_stores).size();
  if (!trace.problem.empty()) {
    notes.push_back("no trace was stored: " + trace.problem);
  } else if (traced_blocks < grid.volume()) {
    notes.push_back(fmt::format("the trace holds the steps of {} of {}", traced_blocks,
                                counted(grid.volume(), "block")));
  }
  if (trace.is_light) {
    notes.emplace_back(
        "tracing every instruction changes the result, so only accesses to memory were traced");
  }
  side.outcome.trace = std::move(trace);
}

}  // namespace

Side on_cpu(const Side& side) {
  Side cpu{.label = "cpu", .launch = side.launch, .options = side.options};
  cpu.options.name = "cpu";
  cpu.device = open_device(cpu.options);
  cpu.info = cpu.device->info();
  cpu.outcome = cpu.device->run(cpu.launch);
  return cpu;
}

void add_trace(Device& device, const DeviceOptions& options, const std::vector<Dim3>& blocks,
               const std::optional<Outcome>& reference, const Launch& launch, Outcome& outcome) {
  Side side{.label = device.info().kind,
            .launch = launch,
            .outcome = outcome,
            .info = device.info(),
            .device = {std::shared_ptr<void>(), &device},
            .options = options};
  side.is_repeatable = repeats_itself(side);
  attach_trace(side, blocks, reference, side.outcome.caveats);
  outcome = std::move(side.outcome);
}

std::unique_ptr<Tracer> open_stored_trace(const Side& side, KernelPointer kernel) {
  return std::make_unique<StoredTracer>(side, std::move(kernel));
}

}  // namespace ptxstep
