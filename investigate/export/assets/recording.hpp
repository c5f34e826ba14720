#pragma once

// The terms in which launches.cpp describes the recorded launches.

#include <cstdint>
#include <initializer_list>

template <typename T>
using List = std::initializer_list<T>;

struct Range {
  std::uint64_t begin;
  std::uint64_t end;

  std::uint64_t size() const { return end - begin; }
};

struct Dim3 {
  unsigned x, y, z;
};

/// A module's files. The PTX is used if there is no binary, or if it is for another GPU.
struct Code {
  const char* name;
  const char* binary;
  const char* ptx;
};

/// Up to 8 bytes of the kernel's parameters. Bytes that none of these covers are zero.
struct Argument {
  unsigned offset;
  unsigned size;
  std::uint64_t bits;
  const char* meaning;
};

struct Buffer {
  const char* name;
  std::uint64_t address;
  std::uint64_t size;
  /// How a difference is printed.
  const char* type;
  unsigned element_size;
  /// Where memory.bin has its contents before the launch, and those that it should have after.
  std::uint64_t before;
  std::uint64_t after;
  /// Of a module's variable.
  const char* symbol = nullptr;
  /// The offsets in a variable of words that only the loader can fill in: functions' addresses.
  List<std::uint64_t> loader_words = {};
};

struct Launch {
  std::uint64_t number;
  const char* name;
  const char* symbol;
  const Code* code;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster = {0, 0, 0};
  bool cooperative = false;
  unsigned shared_bytes = 0;
  unsigned stack_bytes = 0;
  List<unsigned> parameter_offsets = {};
  List<Argument> arguments = {};
  List<Buffer> buffers = {};

  /// If the recording was shrunk: what is left, and the addresses whose outputs it no longer holds.
  const char* kept = nullptr;
  List<Range> ignored = {};
  /// The seconds after which it counts as hung, or 0 for never.
  double timeout = 0;

  /// The kind of fault that ended the recorded launch, such as "out-of-bounds".
  const char* fault = nullptr;
  /// Its recorded outputs hold a NaN that it made.
  bool makes_nan = false;
  /// The recording stopped while it ran.
  bool has_no_outputs = false;
  /// It was kept for a finding that leaves no mark on its outputs, such as a race.
  bool needs_a_checker = false;
  /// What the kernel may use and the recording does not hold.
  const char* lacks = nullptr;
  List<const char*> findings = {};
};

struct Recording {
  const char* device;
  /// What the recording as a whole lacks.
  List<const char*> caveats;
  List<const Launch*> launches;
};

extern const Recording recording;
