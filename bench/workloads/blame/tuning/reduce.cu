// run: --grid 2 --block 64 --arg out=f32[8]:0 --arg in=f32[1024]:random(seed=1,min=-1,max=1) --arg i32:300
__global__ void reduce(float* out, const float* in, int n) {
  __shared__ float partial[128];
  const int t = threadIdx.x;
  const int first = blockIdx.x * blockDim.x + t;
  const int stride = gridDim.x * blockDim.x;
  float sum = 0.0f;
  for (int i = first; i < n; i += stride) {
    const float v = in[i] - 0.25f;
    sum += v * v;
  }
  partial[t] = sum * 0.5f;
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half) {
      partial[t] += partial[t + half];
    }
    __syncthreads();
  }
  if (t == 0) {
    out[blockIdx.x] = partial[0] / n;
  }
}
