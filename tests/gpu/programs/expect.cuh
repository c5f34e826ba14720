// Each program checks its own results, so that a capture that disturbed it would show.

#pragma once

#include "../../../examples/host.cuh"

#define EXPECT(condition)                                                    \
  do {                                                                       \
    if (!(condition)) {                                                      \
      std::fprintf(stderr, "line %d: not true: %s\n", __LINE__, #condition); \
      std::exit(1);                                                          \
    }                                                                        \
  } while (false)
