// y := A x, where A is in ELLPACK form: each row has `width` slots, and slot s of row i is at
// s * pitch + i, so that a warp reads consecutive elements. An empty slot's column is -1.

__global__ void spmv_ell(int rows, int width, int pitch, const int* colind, const float* a,
                         const float* x, float* y) {
  const long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) {
    return;
  }
  float sum = 0.0f;
  for (long long slot = 0; slot < width; ++slot) {
    const long long k = slot * pitch + row;
    if (colind[k] >= 0) {
      sum = fmaf(a[k], x[colind[k]], sum);
    }
  }
  y[row] = sum;
}
