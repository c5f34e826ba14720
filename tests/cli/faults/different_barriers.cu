__global__ void meet(int* out) {
  if (threadIdx.x < 32) {
    asm volatile("bar.sync 1, 64;");  // Here.
  } else {
    asm volatile("bar.sync %0, 64;" ::"n"(RIGHT ? 1 : 2));  // There.
  }
  out[threadIdx.x] = 1;
}
