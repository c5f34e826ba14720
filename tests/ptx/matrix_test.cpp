#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

CpuOutcome run_in_one_warp(std::string_view body, int architecture = 0) {
  return run_on_buffers(program_of(kernel_around(body), {.modelled_architecture = architecture}),
                        {.block = {32, 1, 1}}, {blob_holding(std::vector<std::uint32_t>(256))});
}

TEST_CASE("a floating-point matrix product is exact only for the GPU that was measured") {
  const std::string_view body =
      "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r, r1}, {t, t}, {t}, {0, 0};"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r, r1}, {t}, {t}, {0, 0};";
  CHECK(run_in_one_warp(body, 90).approximate_instructions.empty());
  CHECK(run_in_one_warp(body, 80).approximate_instructions == std::vector<std::string>{"mma.f16"});
}

TEST_CASE("matrix operands that leave the result undefined are refused") {
  const auto refusal = [](std::string_view body) {
    return error_of<UnsupportedError>([&] { run_in_one_warp(body); });
  };
  CHECK_CONTAINS(refusal("wmma.load.c.sync.aligned.row.m8n8k32.s32 {r, r1}, [mine];"), "disagree");
  CHECK_CONTAINS(refusal("mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {r, r1, r2, r3}, "
                         "{t, t}, {t, t}, {t, t, t, t}, 0x88888888, 0;"),
                 "splits an element");
}

}  // namespace
}  // namespace ptxstep::test
