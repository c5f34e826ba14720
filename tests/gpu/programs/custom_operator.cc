// Registers the kernel `overrun` of tests/fixtures/machine/kernels.cu as the operator mine::fill.

#include <ATen/core/Tensor.h>
#include <cuda_runtime_api.h>
#include <torch/library.h>

extern "C" void overrun(int* out, int* scratch, int right);

TORCH_LIBRARY(mine, library) {
  library.def("fill(Tensor(a!) out, Tensor scratch) -> ()");
  library.impl("fill", c10::kCUDA, [](const at::Tensor& out, const at::Tensor& scratch) {
    void* first = out.data_ptr();
    void* second = scratch.data_ptr();
    int right = 0;
    void* arguments[] = {&first, &second, &right};
    cudaLaunchKernel(reinterpret_cast<void*>(overrun), 2, 128, arguments, 0, nullptr);
  });
}
