#pragma once

#include <map>

#include "check/machine/assets/patch_format.hpp"
#include "ptx/container/machine_code.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// How much shared memory a block has, with the padding between its two parts.
constexpr std::uint64_t shared_bytes_of_block(std::uint64_t fixed, std::uint64_t dynamic) {
  return dynamic == 0 ? fixed : align_up(fixed, 16) + dynamic;
}

/// What is known only once the driver has loaded a kernel.
struct LoadedKernel {
  /// For each of MachineCode::functions, its distance from the kernel, where known.
  std::vector<std::optional<std::int64_t>> starts;
  std::map<std::string, ByteRange> variables;  ///< Those that the driver would name.
  bool has_hidden_variables = false;
  std::uint32_t static_shared_bytes = 0;
  std::uint32_t stack_bytes = 0;
};

/// The patches' memory for one run.
struct PatchArena {
  Bytes start;  ///< Begins with a patch::State.
  std::uint64_t size = 0;
  /// Whether the rest stays as the last run left it. Otherwise it holds zeros.
  bool is_kept = false;
};

struct PatchedOutcome {
  Outcome outcome;
  std::vector<patch::Site> sites;  ///< In the order in which they were met.
  Bytes marks;
};

/// A kernel whose machine code calls the patches. Each run starts from its launch's own memory.
class PatchedKernel {
 public:
  virtual ~PatchedKernel() = default;

  virtual const ptx::MachineCode& code() const = 0;
  /// Call it before each run, since a fault unloads the kernel. Throws Error.
  virtual LoadedKernel load(const Launch& launch, patch::PatchSet set) = 0;
  virtual PatchedOutcome run(const Launch& launch, const PatchArena& arena) = 0;
  /// Reads the arena, after a run that did not fault.
  virtual void read(std::uint64_t offset, MutableByteSpan bytes) = 0;
};

/// The cubin of the patches. Throws SystemError if there is no NVRTC.
Blob compile_patches(int architecture);

/// The code that a GPU of that architecture runs, if the launch's binary has it.
std::optional<ptx::MachineCode> find_machine_code(const Launch& launch, int architecture);

}  // namespace ptxstep
