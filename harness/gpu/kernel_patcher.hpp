#pragma once

#include "harness/gpu/worker_client.hpp"
#include "harness/machine/patched_kernel.hpp"
#include "ptx/container/machine_code.hpp"

namespace ptxstep {

struct PatchRequest {
  patch::PatchSet set = patch::PatchSet::Everything;
  std::uint64_t dynamic_shared_bytes = 0;
  bool has_faulted = false;  ///< In a plain run.
};

/// Has the worker patch the module's kernel, and says where it lies. Call it once for a module.
LoadedKernel patch_kernel(WorkerClient& worker, int module, const ptx::MachineCode& code,
                          const Blob& patches, const PatchRequest& request);

void send_arena(WorkerClient& worker, const PatchArena& arena);
void read_arena(WorkerClient& worker, std::uint64_t offset, MutableByteSpan bytes);

/// Reads the sites and marks in the payload of a patched launch's reply.
void read_patch_notes(ByteSpan payload, PatchedOutcome& ran);

}  // namespace ptxstep
