// Kernels that WRONG changes in one line, which a test finds by its comment, and their controls.

#ifndef WRONG
#define WRONG 0
#endif

#define KERNEL(name) extern "C" __global__ void name(float* out, const float* in)

// Contraction changes it in some threads.
#define ROUNDED(t) (in[t] * in[(t) + 1] + in[(t) + 2])

KERNEL(other_atomic) {
  int* const total = reinterpret_cast<int*>(out);
  WRONG ? atomicMax(total, threadIdx.x) : atomicAdd(total, threadIdx.x);  // other_atomic
}

KERNEL(other_bin) {
  atomicAdd(out + (threadIdx.x + WRONG * (threadIdx.x == 7)) % 4, in[threadIdx.x]);  // other_bin
}

KERNEL(lost_atomic) {
  if (!WRONG || threadIdx.x != 9) {  // lost_atomic
    atomicAdd(reinterpret_cast<int*>(out), 1);
  }
}

KERNEL(total) {
  atomicAdd(out, in[threadIdx.x]);  // total
}

KERNEL(count) {
  atomicAdd(reinterpret_cast<int*>(out), 1);  // count
}

KERNEL(shared_load) {
  __shared__ float tile[64];
  const int t = threadIdx.x;
  tile[2 * t] = in[t] * 2;
  tile[2 * t + 1] = in[t] + 3;
  __syncthreads();
  out[t] = tile[2 * t + WRONG];  // shared_load
}

KERNEL(shared_store) {
  __shared__ float tile[32];
  tile[threadIdx.x ^ WRONG] = in[threadIdx.x];  // shared_store
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x];
}

KERNEL(local_load) {
  float values[16];
  for (int i = 0; i < 16; ++i) {
    values[i] = in[threadIdx.x + i] * 3;
  }
  out[threadIdx.x] = values[(threadIdx.x + WRONG) % 16] * 5;  // local_load
}

KERNEL(moved_store) {
  const int t = threadIdx.x;
  out[t] = ROUNDED(t);
  out[100 + t + WRONG * (t == 31)] = 1e-45F;  // moved_store
}

KERNEL(reordered) {
  const float* const x = in + threadIdx.x;
  const float y = x[3];
  const float z = x[2];
  out[threadIdx.x] = WRONG ? fmaf(x[0], x[1], y) + z : fmaf(x[0], x[1], y + z);  // reordered
}

KERNEL(epsilon) {
  const float x = ROUNDED(threadIdx.x);
  const float square = x * x + 1;
  out[threadIdx.x] = x * rsqrtf(WRONG ? square + 1e-4F : square);  // epsilon
}

KERNEL(slightly_more) {
  const float x = in[threadIdx.x];
  out[threadIdx.x] = WRONG ? __expf(x) * 1.0005F : expf(x);  // slightly_more
}

KERNEL(small_twice) {
  const float x = in[threadIdx.x] - 20;
  out[threadIdx.x] = WRONG ? __expf(x) * 2 : expf(x);  // small_twice
}

KERNEL(beside_subnormal) {
  out[threadIdx.x] = in[threadIdx.x] * 1e-39F + (1 + WRONG);  // beside_subnormal
}

// In these three, every thread's sum is rounded differently before it meets the line that differs.
KERNEL(after_rounding) {
  const float sum = in[0] * in[0] + in[1];
  out[threadIdx.x] = WRONG ? fminf(sum, in[2]) : fmaxf(sum, in[2]);  // after_rounding
}

KERNEL(other_constant) {
  const float sum = in[0] * in[0] + in[1];
  out[threadIdx.x] = sum * (WRONG ? 3.1416F : 3.1415927F) + sum;  // other_constant
}

KERNEL(other_test) {
  const float sum = in[0] * in[0] + in[1];
  out[threadIdx.x] = (WRONG ? sum > in[2] : sum < in[2]) ? 1 : 2;  // other_test
}

KERNEL(softmax) {
  const float e = expf(20 * in[threadIdx.x]);  // softmax
  float sum = e;
  for (int distance = 16; distance != 0; distance /= 2) {
    sum += __shfl_xor_sync(~0U, sum, distance);
  }
  out[threadIdx.x] = e / sum;
}

KERNEL(functions) {
  const float x = in[threadIdx.x];
  out[threadIdx.x] = powf(2 + x, 5 * in[threadIdx.x + 1]) - tanf(x) + tanhf(3 * x);  // functions
}

KERNEL(gather) {
  const float x = ROUNDED(threadIdx.x);  // gather
  out[threadIdx.x] = in[__float_as_uint(x) % 64];
}

KERNEL(histogram) {
  const float x = ROUNDED(threadIdx.x);  // histogram
  atomicAdd(reinterpret_cast<int*>(out) + __float_as_uint(x) % 8, 1);
}

KERNEL(unsynchronised) {
  __shared__ float tile[64];
  tile[threadIdx.x] = in[threadIdx.x];
  if (!WRONG) {
    __syncthreads();
  }
  out[threadIdx.x] = tile[63 - threadIdx.x];
}
