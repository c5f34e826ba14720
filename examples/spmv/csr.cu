// y := A x, where A is in compressed sparse row form. Each thread sums one row, in stored order.

#ifndef BASE
#define BASE 0  // What the row pointers and column indices count from: 0 or 1.
#endif

__global__ void spmv_csr(int rows, const int* rowptr, const int* colind, const float* a,
                         const float* x, float* y) {
  const long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) {
    return;
  }
  float sum = 0.0f;
  for (int k = rowptr[row] - BASE; k < rowptr[row + 1] - BASE; ++k) {
    sum = fmaf(a[k], x[colind[k] - BASE], sum);
  }
  y[row] = sum;
}
