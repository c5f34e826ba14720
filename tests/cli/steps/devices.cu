// Kernels that give other results on a GPU than on the CPU, or than their own traces say.

extern "C" __global__ void exact(float* out, const float* in) {
  __shared__ float tile[64];
  const int i = blockIdx.x * 64 + threadIdx.x;
  tile[threadIdx.x] = fmaf(in[i], 3, 1);  // exact
  __syncthreads();
  out[i] = tile[63 - threadIdx.x] * in[i] + tile[threadIdx.x];
}

extern "C" __global__ void approximate(float* out, const float* in) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  const float sine = __sinf(in[i]);
  const float scaled = fmaf(sine, 5, 1);
  out[i] = scaled + __shfl_xor_sync(~0U, scaled, 1);
}

extern "C" __global__ void atomics(float* out, const float* in) {
  atomicAdd(out + threadIdx.x % 16, in[blockIdx.x * 64 + threadIdx.x]);  // atomics
}

extern "C" __global__ void tickets(float* out, const float* in) {
  const int ticket = atomicAdd(reinterpret_cast<int*>(out), 1);  // tickets
  out[1 + blockIdx.x * 64 + threadIdx.x] = ticket;
}

extern "C" __global__ void race(float* out, const float* in) {
  __shared__ float tile[64];
  const int i = blockIdx.x * 64 + threadIdx.x;
  tile[threadIdx.x] = 0;
  __syncthreads();
  // The second warp is late on a GPU, and early on the CPU.
  float value = in[i];
  for (int turn = 0; turn < (threadIdx.x < 32 ? 0 : 100); ++turn) {
    value = fmaf(value, 0.5F, 1);
  }
  tile[threadIdx.x] = value;
  out[i] = tile[63 - threadIdx.x];  // race
}

extern "C" __global__ void dirty(float* out, const float* in) {
  __shared__ float tile[2048];
  for (int i = threadIdx.x; i < 2048; i += 64) {
    tile[i] = 7;
  }
  __syncthreads();
  out[threadIdx.x] = tile[static_cast<int>(in[0] * 0) + threadIdx.x];
}

extern "C" __global__ void unwritten(float* out, const float* in) {
  __shared__ float tile[64];
  if (threadIdx.x < 20) {
    tile[threadIdx.x] = in[threadIdx.x];
  }
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];  // unwritten
}

extern "C" __global__ void timing(float* out, const float* in) {
  out[threadIdx.x] = static_cast<unsigned>(clock());  // timing
}

extern "C" __global__ void wild(float* out, const float* in) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  const long long far = i == 2 * 64 + 9 ? 1LL << 36 : 0;
  out[i + far] = in[i];  // wild
}

// Only a GPU's timer is this far from zero.
extern "C" __global__ void wild_on_gpu(float* out, const float* in) {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));  // now
  const int i = blockIdx.x * 64 + threadIdx.x;
  const long long far = (i == 2 * 64 + 9) * (now >> 40 != 0) * (1LL << 36);
  out[i] = in[i + far];  // wild on a GPU
}

extern "C" __global__ void misaligned(float* out, const float* in) {
  __shared__ float tile[65];
  const int skew = blockIdx.x == 1 && threadIdx.x == 40 ? 2 : 0;
  char* const place = reinterpret_cast<char*>(tile + threadIdx.x) + skew;
  *reinterpret_cast<float*>(place) = in[0];  // misaligned
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}

extern "C" __global__ void magnitude(float* out, const float* in) {
  out[threadIdx.x] = fmaxf(fabsf(in[threadIdx.x]), 6);  // magnitude
}

extern "C" __global__ void cleared_late(float* out, const float* in) {
  if (blockIdx.x == 15 && threadIdx.x == 0) {
    *out = 0;
  }
  atomicAdd(out, in[blockIdx.x * 64 + threadIdx.x]);
}

extern "C" __global__ void light(float* out, const float* in) {
  float c = in[threadIdx.x + 1], a = __fdividef(c, in[threadIdx.x]);
  asm("max.f32 %0, %0, %0;" : "+f"(a));  // ptxas fuses through it, unless `a` is recorded.
  out[threadIdx.x] = c + a;              // light
}

extern "C" __global__ void fused_from_afar(float* out, const float* in) {
  const int i = threadIdx.x;
  asm("{.reg .b32 t; mul.f32 t, %1, %2; max.f32 t, t, t; add.f32 %0, t, %3;}"
      : "=f"(out[i])
      : "f"(in[i]), "f"(in[i + 1]), "f"(in[i + 2]));
}

// ptxas takes the reciprocal of a reciprocal for the number itself, and the CPU works it out.
extern "C" __global__ void twice_inverted(float* out, const float* in) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  float x = in[i];
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));  // twice_inverted
  const float scaled = fmaf(x, 5, 1);           // beyond
  out[i] = scaled + __shfl_xor_sync(~0U, scaled, 1);
}
