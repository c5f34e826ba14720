__constant__ int table[4] = {1, 2, 3, 4};
__constant__ int next_table[4] = {5, 6, 7, 8};
__device__ int globals[4];

__global__ void in_shared(int* out, int i) {
  __shared__ int first[4];
  __shared__ int second[4];
  first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = first[i] + second[threadIdx.x ^ 1];  // in_shared
}

__device__ __noinline__ int element(const int* values, int i) {
  return values[i];  // in_local
}

__global__ void in_local(int* out, int i) {
  int values[4] = {i, i + 1, i + 2, i + 3};
  out[threadIdx.x] = element(values, i);
}

__global__ void in_constant(int* out, int i) {
  out[threadIdx.x] = table[i] + next_table[threadIdx.x];  // in_constant
}

__global__ void in_variable(int* out, int i) {
  out[threadIdx.x] = globals[i];  // in_variable
}

__global__ void misaligned(int* out, int i) {
  char* bytes = reinterpret_cast<char*>(out + threadIdx.x);
  *reinterpret_cast<int*>(bytes + (i == 4)) = 1;  // misaligned
}
