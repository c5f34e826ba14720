__global__ void exchange(int* out) {
  __shared__ int tile[64];
  int total = 0;
  for (int round = 0; round < 2; ++round) {
    tile[threadIdx.x] = threadIdx.x;  // Here.
    __syncthreads();
    total += tile[threadIdx.x ^ 32];  // There.
#if RIGHT
    __syncthreads();
#endif
  }
  out[threadIdx.x] = total;
}
