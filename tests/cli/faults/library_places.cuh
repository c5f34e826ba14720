__device__ inline int wrapped_offset(int page, int stride) { return page * stride; }
