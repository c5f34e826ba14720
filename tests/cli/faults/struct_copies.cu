// Each kernel copies structs whose padding nobody writes. With `wrong`, a member is unwritten too.

struct Entry {
  double key;
  int value;
};

struct Ragged {
  char first;
  double middle;
  short last;
};

struct Flagged {
  int key;
  char flag;
};

struct __align__(16) Point {
  float x, y, z;
};

struct Fields {
  unsigned low : 3, middle : 5, high : 4;
};

template <typename T>
__device__ void reverse_into(void* out, const T* tile) {
  __syncthreads();
  static_cast<T*>(out)[threadIdx.x] = tile[31 - threadIdx.x];
}

__device__ __noinline__ Ragged make_ragged(int t) {
  Ragged made;
  made.first = t;
  made.middle = t;
  made.last = 2;
  return made;
}

extern "C" {

__global__ void entries(void* out, int wrong) {
  __shared__ Entry tile[32];
  if (threadIdx.x + wrong < 32) {
    tile[threadIdx.x] = Entry{1.5, wrong};
  }
  reverse_into(out, tile);
}

__global__ void ragged(void* out, int wrong) {
  __shared__ Ragged tile[32];
  if (threadIdx.x + wrong < 32) {
    tile[threadIdx.x] = make_ragged(threadIdx.x);
  }
  reverse_into(out, tile);
}

__global__ void flagged(void* out, int wrong) {
  __shared__ Flagged tile[32];
  tile[threadIdx.x].key = threadIdx.x;
  if (!wrong) {
    tile[threadIdx.x].flag = 1;
  }
  reverse_into(out, tile);
}

__global__ void points(void* out, int wrong) {
  __shared__ Point tile[32];
  if (threadIdx.x + wrong < 32) {
    tile[threadIdx.x].x = 1;
    tile[threadIdx.x].y = 2;
    tile[threadIdx.x].z = threadIdx.x;
  }
  reverse_into(out, tile);
}

__global__ void fields(int* out, int wrong) {
  __shared__ Fields tile[32];
  tile[threadIdx.x].low = threadIdx.x;
  if (!wrong) {
    tile[threadIdx.x].high = blockDim.y;
  }
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x].low + tile[31 - threadIdx.x].high;
}

// Only a debug build keeps this fault: an optimised one assigns `w` regardless.
__global__ void last_member(float4* out, int wrong) {
  float4 v;
  v.x = v.y = v.z = threadIdx.x;
  if (!wrong) {
    v.w = 3;
  }
  out[threadIdx.x] = v;
}
}
