__global__ void soften(float* out, float x, float s, float m) {
  const float e = expf(x * s - m);  // Here.
  *out = e / e;
}
