// run: --grid 2 --block 64 --arg out=i32[64]:0 --arg in=f32[1024]:random(seed=1,min=-1,max=1) --arg i32:400
__global__ void histogram(int* out, const float* in, int n) {
  __shared__ int counts[32];
  const int t = threadIdx.x;
  const int stride = gridDim.x * blockDim.x;
  if (t < 32) {
    counts[t] = 0;
  }
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + t; i < n; i += stride) {
    const float unit = (in[i] + 1.0f) * 0.5f;
    const int bin = min(max(int(unit * 16.0f), 0), 15);
    atomicAdd(&counts[bin], 1);
  }
  __syncthreads();
  if (t < 16) {
    atomicAdd(&out[t], counts[t]);
  }
}
