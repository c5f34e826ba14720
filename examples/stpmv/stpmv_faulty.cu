// stpmv with a bug that no test of up to 32 rows can find.

#define STPMV_WITHOUT_KERNEL
#include "stpmv.cu"

__global__ void stpmv(StpmvArgs args) {
  update_x_in_tiles(args, [&](long long row) {
    const long long first_row_of_tile = row - threadIdx.x;
    // The bug: the lane is the thread's place in its tile only for the first warp.
    const int lane = threadIdx.x % 32;
    return row_times_x(args, row, x_at(args, first_row_of_tile + lane));
  });
}
