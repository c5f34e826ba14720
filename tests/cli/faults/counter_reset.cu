__global__ void rendezvous(int* counters) {
  volatile int* arrived = counters;
  atomicAdd(counters, 1);
  while (*arrived != 2) {  // Here.
  }
#if RIGHT
  if (atomicAdd(counters + 1, 1) == 1) {
#else
  if (blockIdx.x == 0) {
#endif
    *arrived = 0;  // There.
  }
}
