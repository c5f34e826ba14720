// Shuffles and votes with no mask, as before sm_70, and membar. For Clang; a block has 64 threads.

extern "C" __attribute__((global)) void old_style(const int* in, int* sums, unsigned* votes) {
  __attribute__((shared)) int partial[2];
  const int t = __nvvm_read_ptx_sreg_tid_x();
  int sum = in[t];
  for (int distance = 16; distance > 0; distance /= 2) {
    sum += __nvvm_shfl_down_i32(sum, distance, 31);
  }
  if (t % 32 == 0) {
    partial[t / 32] = sum;
  }
  __nvvm_membar_cta();
  __syncthreads();
  sums[t] = partial[1 - t / 32] + __nvvm_shfl_bfly_i32(in[t], 1, 31);
  __nvvm_membar_gl();
  votes[t] = t % 3 == 0 ? __nvvm_vote_ballot(in[t] < 0) : 0;
}
