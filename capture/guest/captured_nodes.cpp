#include "capture/guest/captured_nodes.hpp"

namespace ptxstep {

void CapturedNodes::add_last_node_of(CUstream stream, Caller caller) {
  // Named in full, because the headers of CUDA 12 and 13 mean different versions by the plain name.
  using Signature = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                             const CUgraphNode**, const CUgraphEdgeData**, std::size_t*);
  static const DriverFunction<Signature> get_capture_info(driver().library,
                                                          "cuStreamGetCaptureInfo_v3");
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  const CUgraphNode* ends = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  if (get_capture_info.attempt(stream, &status, nullptr, &graph, &ends, &edges, &count) ==
          CUDA_SUCCESS &&
      status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1) {
    add(*ends, graph, std::move(caller));
  }
}

void CapturedNodes::add(CUgraphNode node, CUgraph graph, Caller caller) {
  const std::lock_guard lock(mutex_);
  nodes_[node] = {graph, std::move(caller)};
}

std::optional<Caller> CapturedNodes::find(CUgraphNode node) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? std::nullopt : std::optional(found->second.caller);
}

void CapturedNodes::remove_graph(CUgraph graph) {
  const std::lock_guard lock(mutex_);
  std::erase_if(nodes_, [&](const auto& entry) { return entry.second.graph == graph; });
}

}  // namespace ptxstep
