// Objects that one kernel builds and another calls, and a function pointer that a kernel stores.

#include <new>

#include "expect.cuh"

struct Shape {
  int side;
  __device__ virtual int area() const = 0;
};
struct Square : Shape {
  __device__ int area() const override { return side * side; }
};
struct Strip : Shape {
  __device__ int area() const override { return 2 * side; }
};

__global__ void build(char* room, Shape** shapes) {
  (shapes[0] = new (room) Square)->side = 5;
  (shapes[1] = new (room + 32) Strip)->side = 7;
}

__global__ void measure(Shape** shapes, int* areas) {
  areas[threadIdx.x] = shapes[threadIdx.x]->area();
}

using Function = float (*)(float, float);
__device__ __noinline__ float add(float a, float b) { return a + b; }
__global__ void choose(Function* function) { *function = add; }
__global__ void call_chosen(Function* function, int* out) { *out = (*function)(1, 2); }

int main() {
  Shape** shapes = to_device(std::vector<Shape*>(2));
  int* out = to_device(std::vector<int>(2));
  build<<<1, 1>>>(to_device(std::vector<char>(64)), shapes);
  measure<<<1, 2>>>(shapes, out);
  EXPECT(from_device(out, 2) == std::vector<int>({25, 14}));

  Function* function = to_device(std::vector<Function>(1));
  choose<<<1, 1>>>(function);
  call_chosen<<<1, 1>>>(function, out);
  EXPECT(from_device(out, 1)[0] == 3);
}
