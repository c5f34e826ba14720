// Calls the math library on random inputs, alone and inside the sums that programs put it in.

#include <cmath>
#include <initializer_list>
#include <random>

constexpr int count = 8192;
constexpr int max_results = 8;

template <typename Real>
__device__ void store(Real* out, std::initializer_list<Real> results) {
  int place = blockIdx.x * blockDim.x + threadIdx.x;
  for (const Real result : results) {
    out[place] = result;
    place += count;
  }
}

template <typename Real>
__device__ Real own(const Real* values) {
  return values[blockIdx.x * blockDim.x + threadIdx.x];
}

__global__ void singles(const float* xs, const float* ys, float* out) {
  const float x = own(xs), y = own(ys);
  store(out, {expf(x), powf(fabsf(x), y), tanhf(x), logf(fabsf(y)), sinf(x), erff(y), x / y});
}

__global__ void singles_in_sums(const float* xs, const float* ys, float* out) {
  const float x = own(xs), y = own(ys);
  store(out,
        {1 / (1 + expf(-x)), expf(x) - expf(y), powf(fabsf(x), 1.5F) + y, logf(fabsf(x)) - y,
         0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))),
         x / y + sqrtf(x * x + y * y), x * cosf(y) - y * sinf(x), log1pf(expf(y * 0.5F)) - x / 3});
}

__global__ void doubles(const double* xs, const double* ys, double* out) {
  const double x = own(xs), y = own(ys);
  store(out, {log(fabs(x)), exp(y), pow(fabs(x), y), tanh(x), log(fabs(y)) * x - y / x,
              rsqrt(x * x + y * y) - 1});
}

__global__ void series(const float* xs, const float* ys, float* out) {
  float total = 0, peak = own(ys);
  for (int i = 0; i < 5 + threadIdx.x % 7; ++i) {
    const float x = xs[(threadIdx.x * 13 + blockIdx.x + i) % count];
    if (x > peak) {
      total *= expf(peak - x);
      peak = x;
    }
    total += expf(x - peak);
  }
  store(out, {total, logf(total) + peak});
}

template <typename Real>
void launch(void (*kernel)(const Real*, const Real*, Real*)) {
  static std::mt19937 engine;
  std::normal_distribution<Real> normal(0, 3);
  Real* inputs[2];
  for (Real*& input : inputs) {
    static Real values[count];
    for (int i = 0; i < count; ++i) {
      // One in eight is far from 1, to reach the functions' other paths.
      values[i] = std::ldexp(normal(engine), i % 8 == 0 ? static_cast<int>(engine() % 60) - 40 : 0);
    }
    cudaMalloc(&input, sizeof values);
    cudaMemcpy(input, values, sizeof values, cudaMemcpyHostToDevice);
  }
  Real* out = nullptr;
  cudaMalloc(&out, max_results * count * sizeof(Real));
  cudaMemset(out, 0, max_results * count * sizeof(Real));
  kernel<<<count / 256, 256>>>(inputs[0], inputs[1], out);
}

int main() {
  launch(singles);
  launch(singles_in_sums);
  launch(doubles);
  launch(series);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
