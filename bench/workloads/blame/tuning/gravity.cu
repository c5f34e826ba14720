// run: --grid 1 --block 32 --arg out=f32[256]:0 --arg at=f32[256]:random(seed=1,min=-1,max=1) --arg mass=f32[256]:random:2 --arg i32:12
__device__ float inverse_cube(float square) {
  const float inverse = rsqrtf(square + 0.01f);
  return inverse * inverse * inverse;
}
__global__ void gravity(float* out, const float* at, const float* mass, int n) {
  const int i = threadIdx.x;
  const float x = at[2 * i];
  const float y = at[2 * i + 1];
  float ax = 0.0f;
  float ay = 0.0f;
  for (int j = 0; j < n; ++j) {
    const float dx = at[2 * j] - x;
    const float dy = at[2 * j + 1] - y;
    const float pull = mass[j] * inverse_cube(dx * dx + dy * dy);
    ax += dx * pull;
    ay += dy * pull;
  }
  out[2 * i] = ax * 0.125f;
  out[2 * i + 1] = ay * 0.125f;
}
