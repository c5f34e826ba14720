#include "capture/guest/incident.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include <sys/resource.h>
#include <unistd.h>

#include "capture/guest/pools.hpp"
#include "harness/gpu/page_window.hpp"

namespace ptxstep {
namespace {

/// A launcher kills every rank as soon as one fails, and the GPU's memory would be lost with this
/// process. So the signals that launchers send are deferred until this object is destroyed.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction deferring{};
    deferring.sa_flags = SA_RESTART;
    deferring.sa_handler = note;
    for (const int signal : signals) {
      if (handler_of(signal) == SIG_DFL) {
        ::sigaction(signal, &deferring, nullptr);
      }
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (const int signal : signals) {
      if (handler_of(signal) == note) {
        std::signal(signal, SIG_DFL);
      }
    }
    if (const int signal = deferred.exchange(0); signal != 0) {
      ::kill(::getpid(), signal);
    }
  }

 private:
  static constexpr std::array signals{SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
  static inline std::atomic<int> deferred = 0;

  static void note(int signal) { deferred = signal; }
  static sighandler_t handler_of(int signal) {
    struct sigaction current{};
    ::sigaction(signal, nullptr, &current);
    return current.sa_handler;
  }
};

Message export_mapping(const Allocation& mapping) {
  CUmemGenericAllocationHandle handle = 0;
  driver().cuMemRetainAllocationHandle(&handle, std::bit_cast<void*>(mapping.address.value));
  const Owned<CUmemGenericAllocationHandle> memory(handle, driver().cuMemRelease);
  int descriptor = -1;
  driver().cuMemExportToShareableHandle(&descriptor, handle,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return {{{"route", "mapping"}, {"offset", mapping.physical_offset}, {"size", mapping.size}},
          {},
          File(descriptor, "mapped memory")};
}

/// Exports the allocation that now covers a freed one's addresses. No launch after the fault has
/// run, so the memory still holds the freed allocation's contents.
Message export_successor(const MemoryMap::Entry& freed, const MemoryMap& memory) {
  const auto successor = memory.entry_holding(freed.allocation.address);
  if (!freed.pool || !successor || successor->pool != freed.pool ||
      successor->allocation.end() < freed.allocation.end()) {
    throw UnsupportedError("the program had already freed it");
  }
  Message exported = freed.pool->export_allocation(successor->allocation.address, {});
  exported.header["offset"] = freed.allocation.address - successor->allocation.address;
  return exported;
}

Message export_memory(const MemoryMap::Entry& entry, const MemoryMap& memory) {
  const Allocation& allocation = entry.allocation;
  if (entry.is_freed && entry.handle.empty()) {
    return export_successor(entry, memory);
  }
  if (allocation.source == MemorySource::Mapping) {
    return export_mapping(allocation);
  }
  if (entry.pool) {
    return entry.pool->export_allocation(allocation.address, entry.handle);
  }
  if (entry.handle.empty()) {
    throw UnsupportedError("the driver cannot share such memory");
  }
  return {{{"route", "ipc"}}, entry.handle};
}

/// The write system call does the copying, so unreadable memory gives an error and not a signal.
void copy_host_memory(const MemoryMap::Entry& entry, const Json& ask, const File& window) {
  const std::uint64_t offset = ask.at("offset");
  const std::uint64_t size = ask.at("size");
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  if (!fits_within(offset, size, entry.allocation.size) ||
      size > std::min<std::uint64_t>(PageWindow::size, limit.rlim_cur)) {
    throw SystemError("that would exceed the process's limit on file size");
  }
  window.write_at(0,
                  {std::bit_cast<const std::byte*>(entry.allocation.address.value + offset), size});
}

class Incident {
 public:
  explicit Incident(const IncidentSources& sources) : sources_(sources) {}

  Json report(const Finding& finding, const std::vector<MarkedBatch>& marked) {
    Json batches = Json::array();
    for (const MarkedBatch& each : marked) {
      batches.push_back(describe(each));
    }
    std::vector<Allocation> allocations = sources_.memory.all();
    return sources_.link
        .call({{"op", "incident"},
               {"finding", finding},
               {"batches", batches},
               {"allocations", allocations},
               {"arenas", arenas_}},
              [this](const Json& ask, const Channel& channel) { serve(ask, channel); })
        .header;
  }

 private:
  Batch describe(const MarkedBatch& marked) {
    const GpuContext& context = *marked.submissions.front().context;
    Batch batch{.device = context.device,
                .gpu = context.info,
                .is_replayable = !marked.is_unordered,
                .is_followed_by_transfer = marked.is_followed_by_transfer,
                .backup = marked.backup.ranges};
    for (const Submission& submission : marked.submissions) {
      std::vector<LaunchDescription> launches = sources_.describer.describe(submission);
      if (!launches.empty()) {
        launches.front().provenance.log = sources_.log.lines_up_to(submission.sequence);
      }
      std::ranges::move(launches, std::back_inserter(batch.launches));
      if (submission.graph) {
        add_graph(*submission.graph, batch);
      }
    }
    batch.pools = pools_for(batch.launches);
    if (marked.backup.region) {
      arenas_.push_back(marked.arena->as_allocation());
      batch.arena = arenas_.back().id = sources_.memory.new_id();
    }
    return batch;
  }

  static void add_graph(const Graph& graph, Batch& batch) {
    std::ranges::copy(graph.scratch_allocations, std::back_inserter(batch.scratch));
    batch.may_wait = batch.may_wait || graph.is_unknown;
    for (const GraphNode& node : graph.nodes) {
      const bool is_unseen = node.is_enabled && !node.is_launch();
      const bool is_for_the_host = std::holds_alternative<CUDA_HOST_NODE_PARAMS>(node.action) ||
                                   std::holds_alternative<MemoryOperations>(node.action);
      if (is_unseen && (is_for_the_host || std::holds_alternative<CUDA_MEMCPY3D>(node.action))) {
        batch.is_replayable = false;
      }
      if (is_unseen && (is_for_the_host || std::holds_alternative<WaitForEvent>(node.action))) {
        batch.may_wait = true;
      }
    }
  }

  MemoryMap::Entry entry_for(std::uint64_t id) const {
    const auto arena = std::ranges::find(arenas_, id, &Allocation::id);
    const auto entry =
        arena != arenas_.end() ? MemoryMap::Entry{*arena} : sources_.memory.find_by_id(id);
    if (!entry) {
      throw SystemError("the program has freed it");
    }
    return *entry;
  }

  void serve(const Json& ask, const Channel& channel) const {
    Message answer{Json::object()};
    try {
      const MemoryMap::Entry entry = entry_for(ask.at("id"));
      if (ask.at("ask") == "export") {
        answer = export_memory(entry, sources_.memory);
      } else {
        copy_host_memory(entry, ask, sources_.window);
      }
    } catch (const Error& error) {
      answer = {{{"refused", error.what()}}};
    }
    channel.send(answer.header, answer.payload, answer.file.descriptor());
  }

  const IncidentSources& sources_;
  std::vector<Allocation> arenas_;
};

}  // namespace

Json report_incident(const IncidentSources& sources, const Finding& finding,
                     const std::vector<MarkedBatch>& batches) {
  const DeferredSignals deferred;
  const RelaxedCapture relaxed;
  return Incident(sources).report(finding, batches);
}

}  // namespace ptxstep
