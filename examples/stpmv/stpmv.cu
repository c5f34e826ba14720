// x := op(A) x in place, where A is an n by n triangle packed by columns, as in BLAS's STPMV.
// One block of any size does all the work. Every sum has a fixed order and explicit fused
// multiply-adds, so every device and every block size gives the same bits.

#ifndef UPPER
#define UPPER 1  // 1: A is upper triangular. 0: lower.
#endif
#ifndef TRANS
#define TRANS 0  // 1: op(A) is the transpose of A. 0: A itself.
#endif
#ifndef UNIT
#define UNIT 0  // 1: the diagonal is taken to be ones, and is not read.
#endif

struct StpmvArgs {
  int n;
  const float* ap;  // n (n + 1) / 2 elements.
  float* x;         // 1 + (n - 1) |incx| elements.
  int incx;         // Not 0. If it is negative, the vector's last element comes first.
};

constexpr bool op_is_upper = (UPPER != 0) != (TRANS != 0);

__device__ inline float& x_at(const StpmvArgs& args, long long i) {
  return args.x[(args.incx > 0 ? i : i - (args.n - 1)) * args.incx];
}

// Element (row, column) of op(A), which must lie in the triangle.
__device__ inline float op_at(const StpmvArgs& args, long long row, long long column) {
  const long long i = TRANS ? column : row;
  const long long j = TRANS ? row : column;
  return args.ap[i + (UPPER ? j * (j + 1) : j * (2LL * args.n - j - 1)) / 2];
}

// One row of op(A) times x. `own` is x's element in that row, which meets the diagonal.
__device__ inline float row_times_x(const StpmvArgs& args, long long row, float own) {
  float sum = UNIT ? own : fmaf(op_at(args, row, row), own, 0.0f);
  const long long end = op_is_upper ? args.n : row;
  for (long long column = op_is_upper ? row + 1 : 0; column < end; ++column) {
    sum = fmaf(op_at(args, row, column), x_at(args, column), sum);
  }
  return sum;
}

// Sets each element of x to `new_value(row)`, a thread for each row of a tile. The tiles start at
// the triangle's long row, so no later tile reads what an earlier one has overwritten.
template <typename NewValue>
__device__ void update_x_in_tiles(const StpmvArgs& args, NewValue new_value) {
  if (blockIdx.x != 0 || blockIdx.y != 0 || blockIdx.z != 0) {
    return;
  }
  const int threads = blockDim.x * blockDim.y * blockDim.z;
  const int rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int tiles = args.n > 0 ? (args.n - 1) / threads + 1 : 0;
  for (long long tile = 0; tile < tiles; ++tile) {
    const long long row = (op_is_upper ? tile : tiles - 1 - tile) * threads + rank;
    const float value = row < args.n ? new_value(row) : 0.0f;
    __syncthreads();  // The whole tile has read x before any of it writes.
    if (row < args.n) {
      x_at(args, row) = value;
    }
  }
}

#ifndef STPMV_WITHOUT_KERNEL
__global__ void stpmv(StpmvArgs args) {
  update_x_in_tiles(args, [&](long long row) { return row_times_x(args, row, x_at(args, row)); });
}
#endif
