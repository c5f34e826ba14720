// An ordinary program around the stpmv kernel, for `ptxstep capture` to record.

#include "../host.cuh"
#include "stpmv.cu"

int main() {
  constexpr int n = 100;
  const StpmvArgs args{n, to_device(sample_values(n * (n + 1) / 2, 1)),
                       to_device(sample_values(n, 2)), 1};
  stpmv<<<1, 128>>>(args);
  std::printf("x[0] = %.9g\n", from_device(args.x, n)[0]);
}
