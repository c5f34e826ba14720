// run: --grid 2 --block 64 --arg out=f32[512]:0 --arg in=f32[512]:random(seed=1,min=-1,max=1) --arg i32:120
__global__ void stencil(float* out, const float* in, int n) {
  __shared__ float tile[80];
  const int t = threadIdx.x;
  const int i = blockIdx.x * blockDim.x + t;
  tile[t + 2] = in[i + 2];
  if (t < 2) {
    tile[t] = in[i];
    tile[t + 66] = in[i + 66];
  }
  __syncthreads();
  const float near = tile[t + 1] + tile[t + 3];
  const float far = tile[t] + tile[t + 4];
  const float curve = 1.333f * near - 0.083f * far - 2.5f * tile[t + 2];
  if (i < n) {
    out[i] = tile[t + 2] + 0.1f * curve;
  }
}
