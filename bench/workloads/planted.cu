#ifndef WRONG
#define WRONG 0
#endif

// One thread of the wrong build gets another factor.
__global__ void scale(float* out, const float* in, int planted) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = fmaf(in[i], i == planted ? 3 + WRONG : 3, 1);
}

// One thread reads the clock, which no two devices agree on.
__global__ void timed(float* out, const float* in, int planted) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = fmaf(in[i], 3, i == planted ? static_cast<unsigned>(clock()) : 1);
}

// Nothing but stores, which is the worst case for hashing.
__global__ void fill(float* out, const float* in, int value) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < 1 << 24; i += gridDim.x * blockDim.x) {
    out[i] = value;
  }
}

__global__ void product(float* out, const float* in, int unused) {
  const int column = blockIdx.x * 16 + threadIdx.x;
  const int row = blockIdx.y * 16 + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < 1024; ++k) {
    sum += in[row * 1024 + k] * in[k * 1024 + column];
  }
  out[row * 1024 + column] = sum;
}
