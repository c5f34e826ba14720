#include "harness/gpu/kernel_patcher.hpp"

#include "ptx/container/cubin.hpp"

namespace ptxstep {

LoadedKernel patch_kernel(WorkerClient& worker, int module, const ptx::MachineCode& code,
                          const Blob& patches, const PatchRequest& request) {
  Json functions = Json::array();
  for (const ptx::MachineCode::Function& function : code.functions()) {
    functions.push_back(function.name);
  }
  const Json reply = worker
                         .call({{"op", "patch"},
                                {"module", module},
                                {"functions", functions},
                                {"architecture", code.architecture()},
                                {"set", request.set},
                                {"shared_bytes", request.dynamic_shared_bytes},
                                {"has_faulted", request.has_faulted}},
                               patches.read_all())
                         .header;
  if (reply.contains("lacks_copies") && code.has_signalled_copies() && !request.has_faulted) {
    throw UnsupportedError(
        "this Sanitizer API cannot watch the kernel's asynchronous copies; that of CUDA 13 can");
  }
  // The driver starts a stack a little below the top of its window.
  constexpr std::uint32_t stack_slack = 8 * kib;
  LoadedKernel kernel{.static_shared_bytes = reply.at("static_shared_bytes"),
                      .stack_bytes = reply.at("stack_bytes").get<std::uint32_t>() + stack_slack};
  for (const Json& start : reply.at("starts")) {
    kernel.starts.push_back(start.is_null() ? std::nullopt
                                            : std::optional(start.get<std::int64_t>()));
  }
  for (const ptx::VariableInfo& variable : ptx::describe_cubin(code.cubin()).variables) {
    const Json found =
        worker.call({{"op", "variable"}, {"module", module}, {"symbol", variable.name}}).header;
    if (found.contains("address") && found.at("size") != 0) {
      const std::uint64_t address = found.at("address");
      kernel.variables[variable.name] = {address, address + found.at("size").get<std::uint64_t>()};
    } else if (!variable.is_constant && variable.size != 0) {
      kernel.has_hidden_variables = true;
    }
  }
  return kernel;
}

void send_arena(WorkerClient& worker, const PatchArena& arena) {
  worker.call({{"op", "set arena"}, {"size", arena.size}, {"is_kept", arena.is_kept}}, arena.start);
}

void read_arena(WorkerClient& worker, std::uint64_t offset, MutableByteSpan bytes) {
  constexpr std::uint64_t piece = 16 * mib;
  for (std::uint64_t at = 0; at < bytes.size(); at += piece) {
    const Json request{{"op", "read arena"},
                       {"offset", offset + at},
                       {"size", std::min(piece, bytes.size() - at)}};
    std::ranges::copy(worker.call(request).payload, bytes.subspan(at).begin());
  }
}

void read_patch_notes(ByteSpan payload, PatchedOutcome& ran) {
  const ByteSpan slots =
      payload.first(std::min(payload.size(), patch::max_sites * sizeof(patch::Site)));
  ran.sites.resize(patch::max_sites);
  std::ranges::copy(slots, std::as_writable_bytes(std::span(ran.sites)).begin());
  std::erase_if(ran.sites, [](const patch::Site& site) { return site.order == 0; });
  std::ranges::sort(ran.sites, {}, &patch::Site::order);
  ran.marks = to_bytes(payload.subspan(slots.size()));
}

}  // namespace ptxstep
