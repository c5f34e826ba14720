// A module whose only variable is a constant, so that its launches can share marks and need no
// backup. The last of thousands faults if the constant has the value that the program expects.

#include "gpu.hpp"

namespace scenarios {
namespace {

constexpr int initial_value = 7;
constexpr int written_value = 9;

constexpr const char* constant_ptx = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .const .align 4 .u32 constant = 7;

.visible .entry check_constant(.param .u64 out, .param .u32 bad)
{
  .reg .pred %is_bad;
  .reg .b32 %value, %bad;
  .reg .b64 %to;
  ld.const.u32 %value, [constant];
  ld.param.u32 %bad, [bad];
  ld.param.u64 %to, [out];
  setp.eq.u32 %is_bad, %value, %bad;
  selp.u64 %to, 64, %to, %is_bad;
  st.global.u32 [%to], %value;
  ret;
}
)";

const Scenario constant("constant", [] {
  open_gpu();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  must(cuModuleLoadData(&module, constant_ptx));
  must(cuModuleGetFunction(&kernel, module, "check_constant"));
  CUstream stream = is_asked("legacy") ? nullptr : new_stream();
  CUdeviceptr out = plain_memory();
  const auto check = [&](int times, int bad) {
    std::array<void*, 2> arguments{&out, &bad};
    for (int i = 0; i < times; ++i) {
      // A launch after the fault may be refused.
      cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
    }
  };
  check(5000, never);
  if (is_asked("written")) {
    CUdeviceptr address = 0;
    must(cuModuleGetGlobal(&address, nullptr, module, "constant"));
    must(cuMemcpyHtoDAsync(address, &written_value, sizeof written_value, stream));
  }
  check(1003, never);
  check(1, is_asked("written") ? written_value : initial_value);
  check(20, never);
  finish_with_fault();
});

}  // namespace
}  // namespace scenarios
