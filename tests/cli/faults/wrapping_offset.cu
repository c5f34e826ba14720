__global__ void read_page(char* out, const char* cache, int page, int stride) {
  const int offset = page * stride;  // Wraps.
  *out = cache[offset];              // Here.
}
