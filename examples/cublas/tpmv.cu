// Calls cuBLAS's own STPMV. Build it with -lcublas; `ptxstep capture` records the library's kernel.

#include <cublas_v2.h>

#include "../host.cuh"

int main() {
  constexpr int n = 100;
  const float* ap = to_device(sample_values(n * (n + 1) / 2, 1));
  float* x = to_device(sample_values(n, 2));

  cublasHandle_t handle = nullptr;
  if (cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS ||
      cublasStpmv(handle, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, ap, x, 1) !=
          CUBLAS_STATUS_SUCCESS) {
    std::fputs("cuBLAS failed\n", stderr);
    return 1;
  }
  std::printf("x[0] = %.9g\n", from_device(x, n)[0]);
  cublasDestroy(handle);
}
