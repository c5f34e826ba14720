// What each kernel computes, as one would write it for a CPU.

#include <algorithm>
#include <cmath>
#include <cstddef>

#pragma GCC visibility push(default)

extern "C" void product(float* c, const float* a, const float* b, std::size_t n) {
  for (std::size_t row = 0; row < n; ++row) {
    for (std::size_t column = 0; column < n; ++column) {
      float sum = 0;
      for (std::size_t k = 0; k < n; ++k) {
        sum += a[row * n + k] * b[k * n + column];
      }
      c[row * n + column] = sum;
    }
  }
}

extern "C" void reduction(float* sums, const float* a, const float* b, std::size_t n) {
  for (std::size_t block = 0; block < n / 256; ++block) {
    float sum = 0;
    for (std::size_t i = 256 * block; i < 256 * (block + 1); ++i) {
      sum += a[i] * b[i];
    }
    sums[block] = sum;
  }
}

extern "C" void divergent(float* steps, const float* a, const float* b, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) {
    float x = 0;
    float y = 0;
    int step = 0;
    for (; step < 64 && x * x + y * y < 4; ++step) {
      const float next = x * x - y * y + a[i];
      y = 2 * x * y + b[i];
      x = next;
    }
    steps[i] = static_cast<float>(step);
  }
}

/// Of 4,096 rows of `n`.
extern "C" void softmax(float* out, const float* values, const float* /*unused*/, std::size_t n) {
  for (std::size_t start = 0; start < 4096 * n; start += n) {
    const float greatest = *std::max_element(values + start, values + start + n);
    float sum = 0;
    for (std::size_t i = start; i < start + n; ++i) {
      out[i] = std::exp(values[i] - greatest);
      sum += out[i];
    }
    for (std::size_t i = start; i < start + n; ++i) {
      out[i] /= sum;
    }
  }
}

#pragma GCC visibility pop
