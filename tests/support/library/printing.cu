// Awkward uses of printf. Each is shown with what it printed and what it returned. Those for
// which a GPU prints garbage are left out; docs/cpu.md lists them.

#pragma nv_diag_suppress 181, 224, 225, 226, 269

#define SHOW(...)                             \
  do {                                        \
    printf("%s: [", #__VA_ARGS__);            \
    const int returned = printf(__VA_ARGS__); \
    printf("] %d\n", returned);               \
  } while (false)

__constant__ char in_constant[] = "constant";

__global__ void printing(const char* null, double zero) {
  const double infinity = 1 / zero;
  const double nan = __longlong_as_double(0x7ff8000000000000);
  const double negative_nan = __longlong_as_double(0xfff8000000000000);
  const long long wide = -0x123456789abcdef;
  __shared__ char in_shared[3];
  in_shared[0] = 's', in_shared[1] = 'h', in_shared[2] = 0;
  char in_local[] = "local";
  in_local[threadIdx.x] = 'L';

  SHOW("");
  SHOW("plain");
  SHOW("100%%");
  SHOW("%d%%%d", 1, 2);
  SHOW("%5%|%d", 1);
  SHOW("%d %i %u %o %x %X", -1, -2, -3, -4, -5, -6);
  SHOW("%+d|% d|%-5d|%05d|%.3d|%8.3d|%.0d|%#x|%#o", 1, 2, 3, -4, 5, -6, 0, 255, 8);
  SHOW("%hd %hu %hx", 70000, -1, 0x12345);
  SHOW("%d %ld %d %lld %llu %lx %llX", 1, wide, 2, wide, wide, wide, wide);
  SHOW("%d %d", wide, 7);
  SHOW("%f %e %g %E %G", 1.5f, 1e-310, 1e20, -0.0, 1e-5);
  SHOW("%F|%d", 1.5, 7);
  SHOW("%a %A %.2a", 1.5, 0.1, 1e-310);
  SHOW("%lf %le %lg", 1.5, 2.5, 3.5);
  SHOW("%.0f %#.0f %.f %#g %+010.2f %-9.1e|", 2.5, 3.5, 0.5, 1.0, 3.14159, 12345.0);
  SHOW("%.60f %f", 0.1, 1e300);
  SHOW("%f %f %f %f %E %08g", infinity, -infinity, nan, negative_nan, nan, infinity);
  SHOW("%c|%3c|%-3c|%c", 'a', 'b', 'c', 0x141);
  SHOW("%s|%8s|%-8s|%.2s|%8.2s|%.0s|%s", "a", "bc", "de", "fgh", "ijk", "l", "");
  SHOW("%s %s %s", in_constant, in_shared, in_local);
  SHOW("%s", "%d stays");
  SHOW("%s|%10s|%d", null, null, 7);
  SHOW("%.3s|%d", null, 7);
  SHOW("%p %p %20p %-8p|", null, null + 0x1234, null + wide, null + 1);
  SHOW("%*d|%d", 5, 1, 7);
  SHOW("%*d|%-*d|%d", -5, 1, 4, 2, 7);
  SHOW("%y|%d", 1, 2);
  SHOW("%5y|%d", 1, 2);
  SHOW("%d", 1, 2, 3);
  SHOW("%d ends in %", 1);
  SHOW("%d ends in %5", 1);
  SHOW("%300d|", 1);
  SHOW("%d%d%d%d%d%d%d%d%d%d %d%d%d%d%d%d%d%d%d%d %d%d%d%d%d%d%d%d%d%d %d%d", 0, 1, 2, 3, 4, 5, 6,
       7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1);
  SHOW(null);
}
