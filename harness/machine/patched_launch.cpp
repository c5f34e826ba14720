#include "harness/machine/patched_launch.hpp"

#include "harness/compile/compiler.hpp"

namespace ptxstep {

Blob compile_patches(int architecture) {
  constexpr const char* patches =
#include "harness/machine/assets/patches.cu.inc"
      ;
  constexpr const char* format =
#include "check/machine/assets/patch_format.hpp.inc"
      ;
  Source source{.main = {"patches.cu", patches, {{"patch_format.hpp", "patch_format.hpp"}}},
                .headers = {{"patch_format.hpp", format}},
                .options = {"--std=c++20", "--device-as-default-execution-space",
                            "--ptxas-options=--compile-as-tools-patch"}};
  return compile_source(std::move(source), architecture).code->binary;
}

}  // namespace ptxstep
