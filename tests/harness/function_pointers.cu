// Kernels whose names begin with "stored" call through a pointer from before their launch.

using Function = int (*)(int);
#define CALLED __device__ __noinline__

struct Shape {
  __device__ virtual int area(int scale) const { return scale; }
};
struct Operations {
  Function function;
  int* data;
};

CALLED int twice(int x) { return 2 * x; }
CALLED int negated(int x) { return -x; }
CALLED float sum(float a, float b) { return a + b; }
CALLED int apply(Function function, int x) { return function(x); }
CALLED int apply_from(const Operations* operations) {
  return operations->function(*operations->data);
}

__device__ Function table[] = {twice, negated};
__device__ float (*other_table[])(float, float) = {sum};
__device__ auto* table_pointer = other_table;
__device__ Function slot;
__device__ Function overwritten = twice;
__device__ Shape a_shape;

extern "C" {
__global__ void stored_in_parameter(Function function, int* x) { *x = function(*x); }
__global__ void stored_in_struct(Operations operations) { operations.function(*operations.data); }
__global__ void stored_in_memory(Function* functions, int* x) { *x = functions[*x](1); }
__global__ void stored_in_variable(int* x) { *x = slot(*x); }
__global__ void stored_and_passed_on(Function function, int* x) { *x = apply(function, *x); }
__global__ void stored_behind_two_pointers(int (***functions)(), int* x) { *x = (**functions)(); }
// A cubin does not tell these two from calls through a table.
__global__ void stored_or_fresh(Function function, int* x) { *x = (*x ? function : twice)(1); }
__global__ void stored_over_initialiser(int* x) { *x = overwritten(*x); }

__global__ void only_stores(Function* out) { *out = slot = overwritten = negated; }
__global__ void through_table(int* x) { *x = table[*x](1); }
__global__ void through_pointer_to_table(int* x) { *x = table_pointer[*x](1, 2); }
__global__ void through_vtable(Shape** shapes, int* x) { *x = shapes[*x]->area(2); }
__global__ void fresh(int* x) { *x = apply(*x ? twice : negated, 1); }
__global__ void fresh_on_stack(int* x) {
  const Operations operations{*x ? twice : negated, x};
  *x = apply_from(&operations);
}
__global__ void subroutines(double* x, int n) {
  printf("%d", n);
  assert(n != 0);
  *x /= n;
}
}
