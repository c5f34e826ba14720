// Kernels whose two builds differ, by WRONG or by an option. A test finds each line by its comment.

#ifndef WRONG
#define WRONG 0
#endif

extern "C" __global__ void contraction(float* out, const float* in) {
  const float x = in[0];
  const float s = in[1];
  const float m = in[2];
  const float e = expf(x * s - m);  // contraction
  out[0] = e / e;
}

extern "C" __global__ void dot(float* out, const float* in) {
  float sum = 0;
  for (int i = 0; i < 50; ++i) {
    sum += in[threadIdx.x + i] * in[2 * i];  // dot
  }
  out[threadIdx.x] = __fmul_rn(sum, threadIdx.x == 30 ? 2 + WRONG : 2);  // after the dot
}

extern "C" __global__ void rounds(float* out, const float* in) {
  float sum = 0;
  for (int i = 0; i < 9 + WRONG; ++i) {  // rounds
    sum += in[threadIdx.x + i];
  }
  out[threadIdx.x] = sum;
}

extern "C" __global__ void tiny(float* out, const float* in) {
  const float small = in[threadIdx.x] * 1e-20F;
  const float subnormal = small * 1e-20F;  // tiny
  out[threadIdx.x] = subnormal * 1e30F;
}

extern "C" __global__ void sine(float* out, const float* in) {
  const float x = in[threadIdx.x] * 3;
  const float y = WRONG ? __sinf(x) : sinf(x);  // sine
  out[threadIdx.x] = y * 2;
}

// Thread 37 of block 2 goes wrong, and thread 0 stores the sum.
extern "C" __global__ void reduce(float* out, const float* in) {
  __shared__ float partial[2];
  const int i = blockIdx.x * 64 + threadIdx.x;
  float value = __fmul_rn(in[i], i == 2 * 64 + 37 ? 3 + WRONG : 3);  // reduce
  for (int distance = 16; distance != 0; distance /= 2) {
    value += __shfl_down_sync(~0U, value, distance);
  }
  if (threadIdx.x % 32 == 0) {
    partial[threadIdx.x / 32] = value;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    out[blockIdx.x] = partial[0] + partial[1];
  }
}

// The last block to finish hands on what block 1 made, and then clears it.
extern "C" __global__ void relay(float* out, const float* in) {
  out[8 + blockIdx.x] = in[blockIdx.x] * (blockIdx.x == 1 ? 3 + WRONG : 3);  // relay
  __threadfence();
  if (atomicAdd(reinterpret_cast<int*>(out) + 7, 1) == gridDim.x - 1) {
    __threadfence();
    out[0] = static_cast<volatile float*>(out)[9];
    out[9] = 0;
  }
}

extern "C" __global__ void bound(float* out, const float* in) {
  const float x = in[threadIdx.x];
  if (threadIdx.x < 20 + WRONG) {  // bound
    out[threadIdx.x] = x;
  }
}

extern "C" __global__ void neighbour(float* out, const float* in) {
  const int i = threadIdx.x * (2 + WRONG);  // neighbour
  out[threadIdx.x] = in[i] + 1;
}

__device__ __noinline__ float power(float x, int n) {
  if (n == 0) {
    return x + (1 + WRONG);  // calls
  }
  return x * power(x, n - 1) + sqrtf(n);
}

extern "C" __global__ void calls(float* out, const float* in) {
  out[threadIdx.x] = power(in[threadIdx.x], 3);
}

__device__ float totals[32];

extern "C" __global__ void variable(float* out, const float* in) {
  totals[threadIdx.x] = in[threadIdx.x] * (3 + WRONG);  // variable
}

extern "C" __global__ void wild(float* out, const float* in) {
  const long long far = threadIdx.x == 9 ? WRONG * (1LL << 36) : 0;  // wild
  out[threadIdx.x + far] = in[threadIdx.x];
}

extern "C" __global__ void hashed(unsigned* out, const float* in) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned i = thread; i < 4096; i += gridDim.x * blockDim.x) {
    out[i] = thread * 2654435761U;  // hashed
  }
}
