// The heap and the stack. Blocks have 128 threads.

#include <alloca.h>

struct Node {
  Node* next;
  int value;
};

struct alignas(256) Aligned {
  int value;
};

/// Each thread builds a list of its own length, and another thread sums and frees it.
extern "C" __global__ void lists(const int* in, int* sums, int* oddities) {
  __shared__ Node* heads[128];
  const int t = threadIdx.x;
  Node* head = nullptr;
  int odd = 0;
  for (int i = 0; i < t % 5; ++i) {
    head = new Node{head, in[t + i]};
    odd += reinterpret_cast<size_t>(head) % 16 != 0 || !__isGlobal(head);
  }
  heads[t] = head;
  __syncthreads();
  int sum = 0;
  for (Node* node = heads[127 - t]; node != nullptr;) {
    Node* next = node->next;
    sum += node->value;
    delete node;
    node = next;
  }
  sums[t] = sum;

  void* volatile block = __nv_aligned_device_malloc(sizeof(Aligned), alignof(Aligned));
  odd += block == nullptr || reinterpret_cast<size_t>(block) % alignof(Aligned) != 0;
  free(block);
  block = malloc(size_t{1} << 40);
  odd += block != nullptr;
  free(block);
  oddities[t] = odd;
}

/// The sum of `count` values, of which each call keeps up to three while it makes the next.
__device__ __noinline__ int sum_on_stack(const int* in, int count) {
  if (count == 0) {
    return 0;
  }
  const int kept = min(count, 3);
  volatile int* copy = static_cast<int*>(alloca(kept * sizeof(int)));
  for (int i = 0; i < kept; ++i) {
    copy[i] = in[i];
  }
  int sum = sum_on_stack(in + kept, count - kept);
  for (int i = 0; i < kept; ++i) {
    sum += copy[i];
  }
  return sum;
}

extern "C" __global__ void stacks(const int* in, int* sums) {
  sums[threadIdx.x] = sum_on_stack(in + threadIdx.x, threadIdx.x % 11);
}
