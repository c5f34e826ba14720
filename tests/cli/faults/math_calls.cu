// x is 0, -1.5, 2, 1000 and -inf when the calls are to go wrong, and otherwise all 0.5.

#define MINUS_INFINITY __int_as_float(0xFF800000)

extern "C" __global__ void calls(float* out, const float* x) {
  out[0] = logf(x[0]);                // logf(0)
  out[1] = logf(x[1]);                // logf(-1.5)
  out[2] = powf(x[1], 0.3F);          // powf(-1.5, 0.3)
  out[3] = acosf(x[2]);               // acosf(2)
  out[4] = expm1f(x[3]);              // expm1f(1000)
  out[5] = fmodf(x[2], x[0]);         // fmodf(2, 0)
  out[6] = log(double{x[0]});         // log(0)
  out[7] = log(double{x[1]});         // log(-1.5)
  out[8] = exp(double{x[3]});         // exp(1000)
  out[9] = pow(double{x[1]}, 0.3);    // pow(-1.5, 0.3)
  out[10] = asin(double{x[2]});       // asin(2)
  out[11] = powf(x[0], x[1]);         // powf(0, -1.5)
  out[12] = pow(double{x[0]}, -2.5);  // pow(0, -2.5)
}

extern "C" __global__ void masks(float* out, const float* x) {
  const int t = threadIdx.x;
  out[0] = t == 0 ? -1.0F / 0.0F : x[2];
  out[1] = x[0] == 0 ? MINUS_INFINITY : x[2];
  out[2] = x[0] == 0 ? MINUS_INFINITY : logf(x[2]);
  out[3] = x[1] > 0 ? logf(x[1]) : MINUS_INFINITY;
  out[4] = t > 0 ? acosf(x[0]) : -MINUS_INFINITY;
  out[5] = x[1] < 0 ? __int_as_float(0x7FFFFFFF) : sqrtf(x[1]);
  out[6] = logf(x[2]) + MINUS_INFINITY;
  out[7] = logf(-x[4]);
  out[8] = expf(logf(x[0]));
}
