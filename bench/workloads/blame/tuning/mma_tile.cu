// run: --grid 1 --block 32 --arg c=f32[512]:0 --arg a=f32[1024]:random(seed=1,min=-1,max=1) --arg b=f32[1024]:random(seed=2,min=-1,max=1) --arg i32:16
__device__ void multiply(float* d, float a0, float a1, float b0) {
  asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(__float_as_uint(a0)), "r"(__float_as_uint(a1)), "r"(__float_as_uint(b0)));
}
__global__ void mma_tile(float* c, const float* a, const float* b, int depth) {
  const int group = threadIdx.x / 4;
  const int member = threadIdx.x % 4;
  float sums[4] = {};
  for (int k = 0; k < depth; k += 4) {
    const float upper = a[group * depth + k + member];
    const float lower = a[(group + 8) * depth + k + member];
    const float factor = b[(k + member) * 8 + group] * 0.5f;
    multiply(sums, upper, lower, factor);
  }
  for (int i = 0; i < 4; ++i) {
    const int row = group + 8 * (i / 2);
    const int column = 2 * member + i % 2;
    c[row * 8 + column] = fmaxf(sums[i], -0.5f);
  }
}
