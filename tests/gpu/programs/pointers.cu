// Buffers reached through a struct, through pointers in buffers, and by an end pointer; and a
// kernel that stores a pointer. With an argument, the addresses differ and there is one more
// launch.

#include "expect.cuh"

struct Node {
  const Node* next;
  const int* value;
};

struct Job {
  short tag;
  const Node* list;
  struct {
    double weight;
    int* total;
  } output;
};

__global__ void warm_up() {}

__global__ void sum_list(Job job) {
  for (const Node* node = job.list; node != nullptr; node = node->next) {
    *job.output.total += static_cast<int>(job.output.weight * *node->value) + job.tag;
  }
}

__global__ void point_at_last(const int** slot, const int* end) {
  *slot = end[-1] == 3 ? end - 1 : nullptr;
}

int main(int argc, char**) {
  if (argc > 1) {
    to_device(std::vector<char>(3000));
    warm_up<<<1, 1>>>();
  }
  to_device(std::vector<int>(100, 12345));  // No kernel can reach this.
  const Node* list = nullptr;
  for (int value : {10, 20, 30}) {
    list = to_device(std::vector<Node>{{list, to_device(std::vector<int>{value})}});
  }
  int* total = to_device(std::vector<int>{0});
  sum_list<<<1, 1>>>({1, list, {0.5, total}});
  EXPECT(from_device(total, 1)[0] == 33);

  const int* values = to_device(std::vector<int>{1, 2, 3});
  const int** slot = to_device(std::vector<const int*>{nullptr});
  point_at_last<<<1, 1>>>(slot, values + 3);
  EXPECT(from_device(slot, 1)[0] == values + 2);
}
