// run: --grid 2 --block 64 --arg out=i32[512]:0 --arg in=i32[512]:random(seed=1,min=0,max=99)
__global__ void scan(int* out, const int* in) {
  __shared__ int totals[4];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int own = in[i] * 3;
  int sum = own;
  for (int d = 1; d < 32; d *= 2) {
    const int other = __shfl_up_sync(0xffffffff, sum, d);
    if (lane >= d) {
      sum += other;
    }
  }
  if (lane == 31) {
    totals[warp] = sum;
  }
  __syncthreads();
  for (int w = 0; w < warp; ++w) {
    sum += totals[w];
  }
  out[i] = sum - own;
}
