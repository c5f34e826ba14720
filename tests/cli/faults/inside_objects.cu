// Each kernel goes wrong inside one allocation if `n` is 5, and is right if it is 4.

#define KERNEL(name) extern "C" __global__ void name(int* out, int n)

struct Cell {
  int counts[4];
  int weights[4];
  int total;
};

__device__ void fill(int* values, int n) {
  for (int i = 0; i < n; ++i) {
    values[i] = i;  // passed_member
  }
}

KERNEL(first_member) {
  Cell* cells = reinterpret_cast<Cell*>(out);
  cells[threadIdx.x].counts[n - 1] = 1;  // first_member
}

KERNEL(passed_member) {
  Cell* cell = reinterpret_cast<Cell*>(out);
  fill(cell->weights, n);
}

KERNEL(shared_member) {
  __shared__ Cell cells[2];
  for (int i = 0; i < n; ++i) {
    cells[1].weights[i] = i;  // shared_member
  }
  *out = cells[1].weights[n % 4];
}

KERNEL(local_array) {
  int first[4], second[4];
  for (int i = 0; i < 4; ++i) {
    first[i] = second[i] = out[i];
  }
  for (int i = 0; i < n; ++i) {
    out[8] += first[i];  // local_array
  }
  out[9] = second[out[10]];
}

KERNEL(carved) {
  extern __shared__ int arena[];
  int* keys = arena;
  int* values = arena + 4;
  for (int i = 0; i < n; ++i) {
    keys[i] = i;  // carved
  }
  for (int i = 0; i < 4; ++i) {
    values[i] = 7;
  }
  for (int i = 0; i < n; ++i) {
    out[i] = keys[i] + values[i % 4];
  }
}

KERNEL(carved_by_name) {
  extern __shared__ int arena[];
  int* values = arena + 4;
  for (int i = 0; i < n; ++i) {
    arena[i] = i;  // carved_by_name
  }
  for (int i = 0; i < 4; ++i) {
    values[i] = 7;
  }
  for (int i = 0; i < n; ++i) {
    out[i] = arena[i] + values[i % 4];
  }
}

KERNEL(carved_twice) {
  extern __shared__ int keys[];
  extern __shared__ float weights[];
  keys[0] = n;
  if (n == 4) {
    out[1] = keys[0];
  }
  weights[0] = 0.5f;  // carved_twice
  out[0] = keys[0];
}

KERNEL(cleared_by_another_name) {
  extern __shared__ int words[];
  extern __shared__ float sums[];
  words[0] = words[1] = 0;
  sums[0] = n;
  out[0] = words[0] + words[1];
}

KERNEL(overflow) {
  const int pages = out[0] + n;
  out[1] = pages * 500000000;  // overflow
}

KERNEL(widened) {
  const int side = 46336 + n;
  const size_t bytes = side * side;  // widened
  out[1] = bytes >> 8;
}

KERNEL(division) {
  out[0] = 100 % (5 - n);  // division
}

// These are right for any `n`.

KERNEL(whole_struct_as_words) {
  Cell* cell = reinterpret_cast<Cell*>(out);
  for (int i = 0; i < n + 4; ++i) {
    reinterpret_cast<int*>(cell)[i] = i;
  }
}

KERNEL(rows_as_one_array) {
  __shared__ int tile[2][4];
  for (int i = 0; i < 8; ++i) {
    tile[0][i] = i;
  }
  *out = tile[1][n % 4];
}

KERNEL(part_of_an_arena) {
  extern __shared__ int arena[];
  int* all = arena;
  int* row = arena + 2;
  row[0] = 1;
  for (int i = 0; i < 8; ++i) {
    all[i] = n;
  }
  *out = row[0];
}

constexpr unsigned prime = 2654435761;

KERNEL(unsigned_hashes) {
  out[0] = n * 2654435761u;
  out[1] = static_cast<unsigned>(n) * n * 2000000000;
  out[2] = n * prime;
}

KERNEL(unused_quotient) {
  int quotient;
  asm volatile("div.s32 %0, 100, %1;" : "=r"(quotient) : "r"(5 - n));
  *out = n == 5 ? 0 : quotient;
}

using Word = unsigned;
#define WRAPPED(a, b) static_cast<int>(static_cast<unsigned>(a) * static_cast<unsigned>(b))

KERNEL(hidden_casts) {
  const int large = n << 28;
  out[0] = (Word)large + (Word)large;
  out[1] = Word(large) * Word(n);
  out[2] = WRAPPED(large, n);
}

KERNEL(cast_beside_member) {
  __shared__ Cell cell;
  for (int i = 0; i < 9; ++i) {
    reinterpret_cast<int*>(&cell)[i] = sizeof(cell.counts);
  }
  *out = cell.counts[n % 4] + ((int*)&cell)[n];
}
