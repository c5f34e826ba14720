#include "harness/machine/patched_kernel.hpp"

#include "harness/compile/compiler.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {

Blob compile_patches(int architecture) {
  constexpr const char* patches =
#include "harness/machine/assets/patches.cu.inc"
      ;
  constexpr const char* call =
#include "harness/machine/assets/patch_call.cuh.inc"
      ;
  constexpr const char* access =
#include "harness/machine/assets/patch_access.cuh.inc"
      ;
  constexpr const char* format =
#include "check/machine/assets/patch_format.hpp.inc"
      ;
  Source source{
      .main = {"patches.cu", patches, {{"patch_call.cuh", "patch_call.cuh"}}},
      .headers = {{"patch_call.cuh", call, {{"patch_access.cuh", "patch_access.cuh"}}},
                  {"patch_access.cuh", access, {{"patch_format.hpp", "patch_format.hpp"}}},
                  {"patch_format.hpp", format}},
      .options = {"--std=c++20", "--device-as-default-execution-space",
                  "--ptxas-options=--compile-as-tools-patch"}};
  return compile_source(std::move(source), architecture).code->binary;
}

std::optional<ptx::MachineCode> find_machine_code(const Launch& launch, int architecture) {
  for (Bytes& cubin : ptx::cubins_in(launch.code->binary.read_all(), architecture)) {
    const int built_for = ptx::elf_architecture(cubin);
    if (built_for / 10 != architecture / 10 || built_for > architecture) {
      continue;
    }
    if (auto code = ptx::MachineCode::of(std::move(cubin), launch.kernel)) {
      return code;
    }
  }
  return std::nullopt;
}

}  // namespace ptxstep
