// C++ that makes compilers reach for the corners of PTX. It includes nothing, so that Clang needs
// no toolkit, and the host's compiler builds it too, to give the expected values.

#ifndef __device__
#ifdef __CUDA__
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))
#else
#define __device__
#define __constant__
#endif
#endif
#define CALLED __device__ __attribute__((noinline))

using Word = unsigned long long;

struct Mixed {
  char c;
  double d;
  short s[3];
  bool b;
};

struct __attribute__((packed)) Packed {
  char c;
  const int* pointer;
  long long wide;
};

struct Fields {
  int low : 5;
  unsigned middle : 13;
  long long high : 40;
};

struct Shape {
  __device__ virtual Word area(Word) const { return 0; }
};

struct Square : Shape {
  CALLED Word area(Word scale) const override { return scale * scale; }
};

struct Strip : Shape {
  __device__ explicit Strip(Word width) : width(width) {}
  CALLED Word area(Word scale) const override { return scale * width; }
  Word width;
};

CALLED Word halve(Word x) { return x / 2; }
CALLED Word rotate(Word x) { return x << 13 | x >> 51; }
CALLED Word fibonacci(Word n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__constant__ int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int squares[] = {0, 1, 4, 9};
// Clang 14 cannot put an unaligned address in an initialiser: ptxas refuses the PTX that it writes.
#if defined(__clang__) && __clang_major__ < 16
__device__ Packed packed = {'p', nullptr, -5};
#define PACKED_POINTER (packed.pointer ? packed.pointer : &squares[2])
#else
__device__ Packed packed = {'p', &squares[2], -5};
#define PACKED_POINTER packed.pointer
#endif
__device__ Word (*functions[])(Word) = {halve, rotate};
__device__ const char* names[] = {"zero", "one", "two"};
__device__ Square a_square;

CALLED Mixed changed(Mixed m, signed char by, unsigned short index, bool flip) {
  m.s[index % 3] += by;
  m.b ^= flip;
  m.d += m.c;
  return m;
}

CALLED Word area_of(const Shape& shape, Word scale) { return shape.area(scale); }
CALLED int read(const int* anywhere) { return *anywhere; }
CALLED signed char narrow(Word x) { return static_cast<signed char>(x); }
CALLED __int128 multiply(__int128 a, long long b) { return a * b; }

CALLED Word choose(Word x) {
  switch (x % 9) {
    case 0:
      return x + 1;
    case 1:
      return x ^ x >> 7;
    case 2:
      return x / 1000;
    case 3:
      return static_cast<long long>(x) % 77;
    case 4:
      x = ~x;
      [[fallthrough]];
    case 5:
      return static_cast<short>(x) >> 3;
    case 7:
      return static_cast<unsigned char>(x) / (static_cast<unsigned char>(x >> 8) | 1);
    default:
      return static_cast<int>(x) / 6;
  }
}

/// Writes 16 results.
extern "C" __device__ void compute(Word x, Mixed given, Word* out) {
  const Mixed m = changed(given, narrow(x), x >> 8, x & 4);
  *out++ = m.s[0] + 3 * m.s[1] + 5 * m.s[2] + m.b + static_cast<int>(m.d) + given.s[x % 3];
  *out++ = choose(x);
  *out++ = fibonacci(x % 5);
  *out++ = functions[x % 2](x);
  const Square square;
  const Strip strip(x >> 9);
  const Shape* volatile shape = x & 2 ? static_cast<const Shape*>(&square) : &strip;
  *out++ = shape->area(x) + area_of(a_square, x >> 1);

  alignas(32) int local[10] = {};
  local[x % 10] = primes[x % 8];
  const int* places[] = {&local[x % 10], &primes[x % 5], &squares[x % 4], PACKED_POINTER};
  *out++ = read(places[x >> 3 & 3]) + local[7] + reinterpret_cast<Word>(local) % 32;
  *out++ = names[x % 3][x >> 4 & 3] + packed.wide;

  const __int128 wide = multiply(static_cast<__int128>(x) << 20 | 5, static_cast<int>(x));
  *out++ = static_cast<Word>(wide >> (x & 127));
  *out++ = static_cast<Word>(wide + (wide >> 64) * x);
  Fields fields;
  __builtin_memset(&fields, 0, sizeof(fields));
  fields.low = x;
  fields.middle = x >> 5;
  fields.high = x;
  fields.middle += fields.low;
  *out++ = fields.low + fields.middle + fields.high;
  Packed unaligned[3] = {};
  unaligned[x % 3].wide = x;
  *out++ = unaligned[(x >> 2) % 3].wide;

  // No product feeds a sum, so that no compiler can fuse them.
  const float single = static_cast<float>(static_cast<long long>(x)) / 3e9f;
  *out++ = static_cast<long long>(single);
  *out++ = static_cast<Word>(static_cast<double>(x) / 7 + (single < 0 ? -single : single));
  *out++ = static_cast<short>(x) * static_cast<signed char>(x >> 20);
  *out++ = static_cast<unsigned>(x) << (x & 31) | static_cast<unsigned>(x) >> (-x & 31);
  *out++ = static_cast<unsigned __int128>(x) * x >> 64;
}

#ifdef __global__
extern "C" __global__ void language(const Word* in, Mixed given, Word* out) {
  unsigned thread;
  asm("mov.u32 %0, %%tid.x;" : "=r"(thread));
  compute(in[thread], given, out + 16 * thread);
}
#endif
