#include <cuda_fp16.h>

__global__ void accumulate(float* out, const __half* term, int count) {
#if RIGHT
  float total = 0;
#else
  __half total = 0;
#endif
  for (int i = 0; i < count; ++i) {
    total += static_cast<decltype(total)>(*term);  // Here.
  }
  out[threadIdx.x] = threadIdx.x == 1 ? __int_as_float(0xff800000) : static_cast<float>(total);
}

__global__ void subtract_maximum(float* out, const float* in) {
  out[threadIdx.x] = in[threadIdx.x] - fmaxf(in[0], in[1]);
}
