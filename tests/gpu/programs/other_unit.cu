// What two_units.cu is linked with.

__device__ int scale = 3;
__device__ int next_after(int value) { return value + 1; }
