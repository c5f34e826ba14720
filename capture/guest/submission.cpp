#include "capture/guest/submission.hpp"

#include <algorithm>

#include <sys/mman.h>
#include <unistd.h>

#include "base/text.hpp"
#include "capture/frameworks/frameworks.hpp"
#include "capture/guest/nvtx_ranges.hpp"

namespace ptxstep {
namespace {

/// Uses mincore, so the memory itself is not touched.
bool is_mapped_on_host(std::uint64_t address) {
  const auto page = static_cast<std::uint64_t>(::getpagesize());
  unsigned char is_resident = 0;
  return ::mincore(std::bit_cast<void*>(align_down(address, page)), 1, &is_resident) == 0;
}

std::optional<Operator> operator_of(const Caller& caller) {
  if (caller.op) {
    return caller.op->describe(process_pools());
  }
  if (caller.site != nullptr && caller.site->host_line()) {
    return Operator{.site = {.host = caller.site->host_line()}};
  }
  return std::nullopt;
}

/// Describes the operators of a graph's nodes. Each launch of the graph runs them anew.
class GraphOperators {
 public:
  void describe(const Caller& node, const Caller& graph, LaunchDescription& launch) {
    const std::uint64_t sequence = launch.provenance.sequence.value_or(0);
    if (node.op && node.op.get() == last_record_) {
      launch.op = last_;
      return;
    }
    launch.op = operator_of(node.site ? node : graph);
    if (launch.op) {
      launch.op->id = sequence;
    }
    last_record_ = node.op.get();
    last_ = launch.op;
  }

 private:
  const OperatorRecord* last_record_ = nullptr;
  std::optional<Operator> last_;
};

}  // namespace

std::vector<PoolRange> pools_for(std::span<const LaunchDescription> launches) {
  std::vector<PoolTime> times;
  std::vector<DeviceAddress> words;
  for (const LaunchDescription& launch : launches) {
    times.push_back(launch.pool_time);
    times.push_back(launch.capture_time.value_or(launch.pool_time));
    for (std::size_t at = 0; at + sizeof(DeviceAddress) <= launch.parameter_bytes.size();
         at += sizeof(DeviceAddress)) {
      words.push_back({load<std::uint64_t>(launch.parameter_bytes, at)});
    }
  }
  return process_pools().ranges_at(std::move(times), std::move(words));
}

[[gnu::hot]] void LaunchCounter::count(Submission& submission) {
  const Graph* graph = submission.graph.get();
  // A graph whose nodes are not known counts as one launch, which is chosen if any could be.
  const bool is_opaque = graph != nullptr && graph->is_unknown;
  std::uint64_t launches = 1;
  std::uint64_t matching = is_opaque || submission.call.identity.matches ? 1 : 0;
  if (graph != nullptr && !is_opaque) {
    launches = graph->launches;
    matching = graph->matching_launches;
  }
  const bool is_in_range = (!watch_.needs_nvtx_range || is_in_chosen_nvtx_range()) &&
                           (!watch_.needs_profiler_range || is_profiling_);

  const EventLog::Lock lock = log_.lock();
  submission.sequence = next_sequence_.load(std::memory_order_relaxed);
  next_sequence_.store(submission.sequence + launches, std::memory_order_relaxed);
  if (is_in_range && matching != 0) {
    submission.choice = std::exchange(next_choice_, next_choice_ + matching);
    submission.is_chosen =
        *submission.choice <= watch_.launches.last && next_choice_ > watch_.launches.first;
  }
  if (submission.is_chosen) {
    has_chosen_any_.store(true, std::memory_order_relaxed);
  }
  if (watch_.triggers.any() && graph == nullptr) {
    log_.add_launch(lock, submission.sequence, submission.call.identity.name,
                    submission.call.shape.grid, submission.call.shape.block);
  } else if (watch_.triggers.any() && launches != 0) {
    log_.add_graph(lock, submission.sequence, launches);
  }
}

LaunchDescription LaunchDescriber::describe_kernel(const KernelCall& call,
                                                   const GpuContext& context) const {
  LaunchDescription launch{.kernel = *call.identity.name,
                           .function = call.function ? call.function->id : 0,
                           .shape = call.shape,
                           .parameter_bytes = call.parameter_bytes};
  launch.has_code = launch.function != 0;
  launch.has_initial_variables = call.function != nullptr && call.function->has_initial_variables();
  if (call.function && !launch.shape.cluster) {
    launch.shape.cluster = call.function->cluster;
  }
  if (call.has_preferred_cluster) {
    launch.gaps.emplace_back("which of the launch's two cluster sizes the GPU chose");
  }
  if (call.is_device_updatable) {
    launch.gaps.emplace_back("the changes that kernels made to this node of its graph");
  }
  launch.heap_bytes = context.heap_bytes;
  textures_.add_to(launch, context);
  for (std::uint32_t at = 0; at + sizeof(std::uint64_t) <= call.parameter_bytes.size();
       at += sizeof(std::uint64_t)) {
    const auto word = load<std::uint64_t>(call.parameter_bytes, at);
    if (context.reaches_pageable_memory && !memory_.find({word}) && is_mapped_on_host(word) &&
        !memory_.find({word - 1})) {
      launch.host_pointers.push_back(at);
    }
  }
  return launch;
}

std::vector<LaunchDescription> LaunchDescriber::describe(const Submission& submission) const {
  const Caller& caller = submission.caller;
  const std::vector<std::string> frames =
      caller.site ? caller.site->frames() : std::vector<std::string>();
  std::vector<LaunchDescription> launches;
  std::optional<std::uint64_t> choice = submission.choice;
  const auto add = [&](LaunchDescription launch, bool matches, std::optional<std::uint64_t> node) {
    launch.stack_bytes = submission.stack_bytes;
    launch.provenance = {submission.sequence + launches.size(), node, frames};
    launch.pool_time = caller.pool_time;
    if (matches && choice) {
      launch.choice = (*choice)++;
    }
    launch.is_chosen = launch.choice && watch_.launches.contains(*launch.choice);
    launches.push_back(std::move(launch));
  };
  if (!submission.graph) {
    add(describe_kernel(submission.call, *submission.context), submission.call.identity.matches,
        {});
    std::optional<Operator>& step = launches.front().op = operator_of(caller);
    if (step) {
      step->id = caller.op ? caller.op->id_from(submission.sequence) : submission.sequence;
    }
    return launches;
  }
  if (submission.graph->is_unknown) {
    add({.kernel = fmt::format("a graph ({})", submission.graph->obstacle), .has_code = false},
        true, {});
    return launches;
  }
  std::uint64_t number = 0;
  GraphOperators operators;
  for (const GraphNode& node : submission.graph->nodes) {
    if (node.is_launch() && node.kernel()) {
      add(describe_kernel(*node.kernel(), *submission.context), node.matches, number);
    } else if (node.is_launch()) {
      add({.kernel = node.transfer->kernel,
           .shape = node.transfer->parameters.shape(),
           .parameter_bytes = node.transfer->parameters.bytes()},
          node.matches, number);
    }
    if (node.is_launch()) {
      operators.describe(node.caller.value_or(Caller()), caller, launches.back());
      // XLA allocates a graph's memory anew for each launch.
      if (node.caller && !node.is_from_xla()) {
        launches.back().capture_time = node.caller->pool_time;
      }
    }
    number += node.kernel() || node.transfer ? 1 : 0;
  }
  return launches;
}

bool LaunchDescriber::was_freed(const Allocation& then, DeviceAddress pointer) const {
  const std::optional<Allocation> now = memory_.find(pointer);
  // Programs that pool or map their memory get the same addresses back, and count on it.
  const bool may_come_back =
      then.source == MemorySource::Mapping || then.source == MemorySource::Pool;
  return !now || (now->id != then.id && !may_come_back);
}

bool LaunchDescriber::has_freed_pointer(const Graph& graph) const {
  const auto is_suspect = [&](const Allocation& then) { return was_freed(then, then.address); };
  const std::uint64_t version = memory_.version();
  if (graph.is_unknown || graph.watched.empty() || *graph.intact_version == version) {
    return false;
  }
  if (std::ranges::none_of(graph.watched, is_suspect)) {
    *graph.intact_version = version;
    return false;
  }
  std::vector<LaunchDescription> launches(graph.launches);
  add_freed_pointers(graph, launches);
  return std::ranges::any_of(launches, [](const auto& each) { return !each.findings.empty(); });
}

void LaunchDescriber::add_freed_pointers(const Graph& graph,
                                         std::vector<LaunchDescription>& launches) const {
  auto launch = launches.begin();
  for (const GraphNode& node : graph.nodes) {
    if (!node.is_launch()) {
      continue;
    }
    const Bytes bytes =
        node.kernel() ? node.kernel()->parameter_bytes : node.transfer->parameters.bytes();
    for (const auto& [position, then] : node.watched) {
      const DeviceAddress pointer{load<std::uint64_t>(bytes, position)};
      if (was_freed(then, pointer) && launch->findings.empty()) {
        launch->findings.push_back(
            {.kind = FindingKind::OutOfBounds,
             .message = fmt::format(
                 "node {} of the graph has a pointer, at byte {} of its parameters, into an "
                 "allocation of {} at {} that was freed since the graph was made{}",
                 launch->provenance.graph_node.value_or(0), position, format_size(then.size),
                 to_string(then.address), memory_.find(pointer) ? "; another is there now" : ""),
             .address = pointer});
      }
    }
    ++launch;
  }
}

}  // namespace ptxstep
