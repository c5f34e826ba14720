extern "C" __global__ void spoil(int* idx, int place) { idx[place] = 2000000000; }

extern "C" __global__ void gather(float* out, const float* x, const int* idx, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) {
    out[i] = x[idx[i]];
  }
}

// Each block reads from all over both buffers, so its footprint alone is too large to keep.
extern "C" __global__ void gather_strided(float* out, const float* x, const int* idx, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    out[i] = x[idx[i]];
  }
}
