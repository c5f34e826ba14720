// Each kernel runs as one warp. Those that fault do so only on one value of their input, so a
// replay faults only if the snapshot holds what the launch really read.

__device__ int variable[32];

__device__ void store_unless_bad(int value, int* out, int bad) {
  *(value == bad ? reinterpret_cast<int*>(64) : out + threadIdx.x) = value;
}

__device__ long long nanoseconds() {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// No wait is endless, so that no test leaves a GPU busy.
__device__ int wait_at_most(const volatile int* flag, int milliseconds) {
  const long long end = nanoseconds() + milliseconds * 1000000LL;
  while (*flag == 0 && nanoseconds() < end) {
  }
  return *flag;
}

extern "C" {

__global__ void step(int* state) { ++state[threadIdx.x]; }

__global__ void step_at_sum(char* base, long long offset) {
  ++reinterpret_cast<int*>(base + offset)[threadIdx.x];
}

__global__ void check(const int* state, int* out, int bad) {
  store_unless_bad(state[threadIdx.x], out, bad);
}

__global__ void step_variable() { ++variable[threadIdx.x]; }

__global__ void check_variable(int* out, int bad) {
  store_unless_bad(variable[threadIdx.x], out, bad);
}

__global__ void store_pointer(int** table, int* target) { table[threadIdx.x] = target; }

__global__ void check_through(int* const* table, int* out, int bad) {
  store_unless_bad(table[threadIdx.x][threadIdx.x], out, bad);
}

__global__ void step_and_check(int* state, int* out, int bad) {
  const int before = state[threadIdx.x]++;
  __threadfence_system();
  store_unless_bad(before, out, bad);
}

__global__ void wait_and_check(const int* flag, int* out, int bad, int* has_begun,
                               int milliseconds) {
  *has_begun = 1;
  __threadfence_system();
  store_unless_bad(wait_at_most(flag, milliseconds), out, bad);
}

__global__ void wait_for_flag(const int* flag, int* out, int milliseconds) {
  out[threadIdx.x] = wait_at_most(flag + threadIdx.x, milliseconds);
}

__global__ void ncclDevKernel_AllReduce(const int* flag, int* out, int milliseconds) {
  out[threadIdx.x] = wait_at_most(flag + threadIdx.x, milliseconds);
}

__global__ void fill(float* out, float value) { out[threadIdx.x] = value; }

__global__ void grow(const float* in, float* out) {
  out[threadIdx.x] = in[threadIdx.x] * (threadIdx.x == 9 ? 1e30F : 1);
}

__global__ void cancel(const float* in, float* out) { out[threadIdx.x] = 0 * in[threadIdx.x]; }

__global__ void read_row(cudaTextureObject_t image, int* out, int row) {
  out[threadIdx.x] = tex2D<float>(image, threadIdx.x, row) - threadIdx.x;
}

__global__ void double_row(cudaSurfaceObject_t image, int row) {
  surf2Dwrite(2 * surf2Dread<float>(image, 4 * threadIdx.x, row), image, 4 * threadIdx.x, row);
}

__global__ void fetch_and_check(cudaTextureObject_t values, int* out, int bad) {
  store_unless_bad(tex1Dfetch<float>(values, threadIdx.x), out, bad);
}

__global__ void nothing() {}
}
