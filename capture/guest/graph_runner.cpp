#include "capture/guest/graph_runner.hpp"

#include <algorithm>

#include "capture/frameworks/common/collectives.hpp"
#include "capture/guest/copy_layout.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// One context's resources for running graphs. Never destroyed, since the context frees them.
struct GraphTools {
  CUgraphExec empty = nullptr;
  LoadedKernels transfers{transfer_kernels_ptx().c_str()};
  CUfunction copy = transfers.find(graph_copy_kernel);
  CUfunction set = transfers.find(graph_set_kernel);

  GraphTools() {
    CUgraph graph = nullptr;
    driver().cuGraphCreate(&graph, 0);
    const Owned<CUgraph> owned(graph, driver().cuGraphDestroy);
    driver().cuGraphInstantiateWithFlags(&empty, graph, 0);
  }
};

/// Each thread has its own tools, since only one thread at a time may use an executable graph.
const GraphTools& graph_tools_for(const GpuContext& context) {
  static auto* const mutex = new std::mutex;
  static auto* const tools =
      new std::map<std::pair<const GpuContext*, std::thread::id>, std::unique_ptr<GraphTools>>;
  std::unique_lock lock(*mutex);
  std::unique_ptr<GraphTools>& own = (*tools)[{&context, std::this_thread::get_id()}];
  lock.unlock();
  if (!own) {
    own = std::make_unique<GraphTools>();
  }
  return *own;
}

bool can_be_disabled(const GraphNode& node) {
  return node.kernel() != nullptr || std::holds_alternative<CUDA_MEMCPY3D>(node.action) ||
         std::holds_alternative<CUDA_MEMSET_NODE_PARAMS>(node.action);
}

/// Only a real launch makes the driver count memory as allocated or freed.
bool needs_real_launch(const Graph& graph) {
  return !graph.lasting_allocations.empty() || !graph.foreign_frees.empty();
}

bool is_graphs_own(const Graph& graph, DeviceAddress address) {
  const auto holds_it = [&](const Allocation& each) { return each.holds(address); };
  return std::ranges::any_of(graph.scratch_allocations, holds_it);
}

/// Returns why the graph cannot be run node by node, or an empty string if it can.
std::string obstacle_to_running(const Graph& graph, const GpuStream& stream) {
  if (!graph.obstacle.empty()) {
    return graph.obstacle;
  }
  if (graph.context != nullptr && graph.context != stream.context) {
    return "it was launched in a different context from the one that created it";
  }
  if (!graph.lasting_allocations.empty() && !graph.foreign_frees.empty()) {
    return "it both frees another graph's allocations and makes allocations that outlive it";
  }
  for (const GraphNode& node : graph.nodes) {
    const bool has_effect_of_its_own = std::holds_alternative<CUDA_HOST_NODE_PARAMS>(node.action) ||
                                       std::holds_alternative<MemoryOperations>(node.action) ||
                                       node.is_in_child_graph;
    if (needs_real_launch(graph) && has_effect_of_its_own) {
      return "it has host, memory-operation or child nodes, and allocations that outlive it";
    }
    const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node.action);
    if (copy != nullptr && !node.transfer &&
        (is_graphs_own(graph, {copy->srcDevice}) || is_graphs_own(graph, {copy->dstDevice}))) {
      return "it copies between its own allocation and an array or pageable memory";
    }
  }
  return Subscription::can_change_arguments()
             ? ""
             : "this driver does not let ptxstep run its nodes one by one";
}

/// Puts one node's work in a stream.
struct NodeLauncher {
  CUstream stream;

  CUresult operator()(const KernelCall& call) const {
    return launch_kernel(call.handle, call.shape, call.parameter_bytes, call.function->parameters(),
                         stream);
  }
  CUresult operator()(const CUDA_MEMCPY3D& copy) const {
    return driver().cuMemcpy3DAsync.attempt(&copy, stream);
  }
  CUresult operator()(const CUDA_MEMSET_NODE_PARAMS& fill) const {
    // A single row's pitch may be anything.
    const std::size_t pitch = fill.height == 1 ? fill.width * fill.elementSize : fill.pitch;
    const auto set = [&](const auto& function, auto value) {
      return function.attempt(fill.dst, pitch, value, fill.width, fill.height, stream);
    };
    if (fill.elementSize == 1) {
      return set(driver().cuMemsetD2D8Async, static_cast<unsigned char>(fill.value));
    }
    return fill.elementSize == 2
               ? set(driver().cuMemsetD2D16Async, static_cast<unsigned short>(fill.value))
               : set(driver().cuMemsetD2D32Async, fill.value);
  }
  CUresult operator()(const CUDA_HOST_NODE_PARAMS& host) const {
    return driver().cuLaunchHostFunc.attempt(stream, host.fn, host.userData);
  }
  CUresult operator()(MemoryOperations operations) const {
    return driver().cuStreamBatchMemOp.attempt(stream, operations.size(), operations.data(), 0);
  }
  CUresult operator()(const RecordEvent& record) const {
    return driver().cuEventRecord.attempt(record.event, stream);
  }
  CUresult operator()(const WaitForEvent& wait) const {
    return driver().cuStreamWaitEvent.attempt(stream, wait.event, 0);
  }
  CUresult operator()(const AllocateMemory& /*node*/) const { return CUDA_SUCCESS; }
  CUresult operator()(const FreeMemory& /*node*/) const { return CUDA_SUCCESS; }
  CUresult operator()(std::monostate /*node*/) const { return CUDA_SUCCESS; }
};

/// The streams in which a graph's branches run. A kernel may wait for one in another branch, so
/// branches cannot share a stream.
class BranchStreams {
 public:
  BranchStreams(Session& session, const Graph& graph, const std::shared_ptr<GpuStream>& main)
      : session_(session), graph_(graph), streams_{main} {
    std::vector<std::size_t> last_in_lane;
    for (const GraphNode& node : graph.nodes) {
      const auto continued = std::ranges::find_first_of(last_in_lane, node.dependencies);
      const auto lane = static_cast<std::size_t>(continued - last_in_lane.begin());
      last_in_lane.resize(std::max(last_in_lane.size(), lane + 1));
      last_in_lane[lane] = lanes_.size();
      lanes_.push_back(lane % max_lanes);
    }
    for (std::size_t lane = 1; lane < std::min(last_in_lane.size(), max_lanes); ++lane) {
      CUstream handle = owned_.emplace_back(make_stream()).get();
      streams_.push_back(session.streams().find(handle, nullptr));
    }
    for (std::size_t i = 0; streams_.size() > 1 && i <= graph.nodes.size(); ++i) {
      events_.push_back(make_event(CU_EVENT_DISABLE_TIMING));
    }
  }
  BranchStreams(const BranchStreams&) = delete;
  BranchStreams& operator=(const BranchStreams&) = delete;
  ~BranchStreams() {
    for (const Owned<CUstream>& stream : owned_) {
      session_.streams().remove_stream(stream.get());
    }
  }

  void fork() const {
    for (std::size_t lane = 1; lane < streams_.size(); ++lane) {
      order(0, lane);
    }
  }
  void join() const {
    for (std::size_t lane = 1; lane < streams_.size(); ++lane) {
      order(lane, 0);
    }
  }

  /// Makes the node's stream wait for the node's dependencies, and returns the stream.
  const std::shared_ptr<GpuStream>& enter(std::size_t node) const {
    const std::shared_ptr<GpuStream>& stream = streams_[lanes_[node]];
    for (const std::size_t before : graph_.nodes[node].dependencies) {
      if (lanes_[before] != lanes_[node]) {
        driver().cuStreamWaitEvent.attempt(stream->handle, events_[before].get(), 0);
      }
    }
    return stream;
  }
  void leave(std::size_t node) const {
    if (!events_.empty()) {
      driver().cuEventRecord.attempt(events_[node].get(), streams_[lanes_[node]]->handle);
    }
  }

 private:
  static constexpr std::size_t max_lanes = 8;

  void order(std::size_t first, std::size_t second) const {
    driver().cuEventRecord.attempt(events_.back().get(), streams_[first]->handle);
    driver().cuStreamWaitEvent.attempt(streams_[second]->handle, events_.back().get(), 0);
  }

  Session& session_;
  const Graph& graph_;
  std::vector<std::size_t> lanes_;  ///< The lane of each node.
  std::vector<std::shared_ptr<GpuStream>> streams_;
  std::vector<Owned<CUstream>> owned_;
  std::vector<Owned<CUevent>> events_;  ///< One for each node, and one more.
};

class GraphRun {
 public:
  /// All that can fail for want of resources happens here, before any node has run.
  GraphRun(Session& session, const std::shared_ptr<GpuStream>& stream, const Submission& submission)
      : session_(session),
        graph_(*submission.graph),
        tools_(graph_tools_for(*stream->context)),
        lanes_(session, graph_, stream),
        launches_(session.describer().describe(submission)) {
    session.describer().add_freed_pointers(graph_, launches_);
    session.live().prepare(*stream->context);
  }

  CUgraphExec empty_graph() const { return tools_.empty; }

  /// Every node runs even if the recording ends. Returns the first error that the driver gave.
  CUresult run() noexcept {
    lanes_.fork();
    CUresult result = CUDA_SUCCESS;
    auto launch = launches_.begin();
    for (std::size_t place = 0; place < graph_.nodes.size() && result == CUDA_SUCCESS; ++place) {
      const GraphNode& node = graph_.nodes[place];
      const std::shared_ptr<GpuStream>& stream = lanes_.enter(place);
      if (node.is_enabled) {
        result = run_node(node, stream, node.is_launch() ? &*launch++ : nullptr);
      }
      lanes_.leave(place);
    }
    lanes_.join();
    return result;
  }

 private:
  CUresult enqueue(const GraphNode& node, CUstream stream) const {
    // The driver's copy functions cannot access a graph's allocations outside the graph.
    if (node.transfer && (is_graphs_own(graph_, {node.transfer->parameters.to}) ||
                          is_graphs_own(graph_, {node.transfer->parameters.from}))) {
      const auto& [kernel, parameters] = *node.transfer;
      return launch_kernel(std::string_view(kernel) == graph_copy_kernel ? tools_.copy : tools_.set,
                           parameters.shape(), parameters.bytes(), TransferParameters::layout(),
                           stream);
    }
    return std::visit(NodeLauncher{stream}, node.action);
  }

  bool should_record(const LaunchDescription& launch) {
    if (launch.is_chosen && is_collective(launch.kernel)) {
      session_.note_omission(
          fmt::format("a graph's launches of {} were not recorded: it talks to other GPUs",
                      display_name(launch.kernel)));
      return false;
    }
    return launch.is_chosen;
  }

  void note_effects(const GraphNode& node) {
    LiveRecorder& live = session_.live();
    if (const auto* made = std::get_if<AllocateMemory>(&node.action)) {
      Allocation allocation = made->allocation;
      if (std::ranges::count(graph_.lasting_allocations, allocation) == 0) {
        allocation.source = MemorySource::GraphScratch;
      }
      session_.memory().add({allocation});
    } else if (const auto* freed = std::get_if<FreeMemory>(&node.action)) {
      const auto held = session_.hold_off_reading();
      session_.memory().remove(freed->address, 1);
    } else if (const auto* operations = std::get_if<MemoryOperations>(&node.action)) {
      live.add_transfers(transfers_of(*operations));
      if (transfers_of(*operations).size() != operations->size()) {
        live.note_wait_for_value();
      }
    } else if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node.action)) {
      live.add_transfers(CopyLayout::of(*copy).value_or(CopyLayout{.rows = 0}).transfers());
    } else if (std::holds_alternative<CUDA_HOST_NODE_PARAMS>(node.action)) {
      session_.add_remark("a graph's host nodes ran, and are not among the launches");
    }
  }

  CUresult run_node(const GraphNode& node, const std::shared_ptr<GpuStream>& stream,
                    const LaunchDescription* launch) noexcept {
    LiveRecorder& live = session_.live();
    std::shared_ptr<LiveRecorder::OpenLaunch> open;
    bool has_turn = false;
    if (!session_.has_stopped()) {
      session_.guarded([&] {
        open = launch && should_record(*launch) ? live.begin(stream, *launch) : nullptr;
        if (!open) {
          live.begin_other_work(stream.get());
          has_turn = true;
          note_effects(node);
        }
      });
    }
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    session_.guarded([&] {
      result = enqueue(node, stream->handle);
      if (open) {
        live.end(open, result);
      }
    });
    if (has_turn) {
      live.end_other_work();
    }
    return result;
  }

  Session& session_;
  const Graph& graph_;
  const GraphTools& tools_;
  BranchStreams lanes_;
  std::vector<LaunchDescription> launches_;
};

/// Launches the graph with its work disabled, so that only its allocation and free nodes run.
void launch_without_work(const Graph& graph, CUgraphExec executable, CUstream stream) {
  std::vector<CUgraphNode> disabled;
  disabled.reserve(graph.nodes.size());
  CUresult result = CUDA_SUCCESS;
  for (const GraphNode& node : graph.nodes) {
    if (node.is_enabled && can_be_disabled(node) && result == CUDA_SUCCESS) {
      result = driver().cuGraphNodeSetEnabled.attempt(executable, node.handle, 0);
      disabled.push_back(node.handle);
    }
  }
  if (result == CUDA_SUCCESS) {
    result = driver().cuGraphLaunch.attempt(executable, stream);
  }
  for (CUgraphNode node : disabled) {
    driver().cuGraphNodeSetEnabled.attempt(executable, node, 1);
  }
  if (result != CUDA_SUCCESS) {
    throw DriverError("running its allocation and free nodes", result);
  }
}

}  // namespace

bool run_graph_by_nodes(const DriverCall& call, const std::shared_ptr<GpuStream>& stream,
                        const Submission& submission) {
  Session& session = call.session;
  const RelaxedCapture relaxed;
  const ContextScope scope(stream->naming_context ? stream->naming_context
                                                  : stream->context->handle);
  const Graph& graph = *submission.graph;
  CUgraphExec executable = call.arguments<cuGraphLaunch_params>().hGraph;
  std::string obstacle = obstacle_to_running(graph, *stream);
  std::optional<GraphRun> run;
  try {
    if (obstacle.empty()) {
      session.marks().before_other_work();
      run.emplace(session, stream, submission);
      // An upload waits for the graph's earlier launches, and maps the memory that it allocates.
      if (graph.lasting_allocations.empty()) {
        driver().cuGraphUpload(executable, stream->handle);
      } else {
        launch_without_work(graph, executable, stream->handle);
      }
    }
  } catch (const DriverError& error) {
    if (fault_from(error.result())) {
      throw;
    }
    obstacle = error.what();
  }
  if (!obstacle.empty()) {
    session.note_omission("the launches of a graph were not recorded: " + obstacle);
    return false;
  }
  call.changeable_arguments<cuGraphLaunch_params>().hGraph = run->empty_graph();
  if (const CUresult failure = run->run(); failure != CUDA_SUCCESS && !fault_from(failure)) {
    // The rest of the graph has not run, and the program must not think that it has.
    call.changeable_arguments<cuGraphLaunch_params>().hGraph = nullptr;
    throw DriverError("running a graph's node by itself", failure);
  }
  if (!graph.foreign_frees.empty()) {
    launch_without_work(graph, executable, stream->handle);
  } else if (graph.lasting_allocations.empty()) {
    // The upload makes the driver treat the graph as in use until its nodes have run.
    driver().cuGraphUpload.attempt(executable, stream->handle);
  }
  return true;
}

}  // namespace ptxstep
