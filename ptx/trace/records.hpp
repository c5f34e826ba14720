#pragma once

#include <cstdint>
#include <vector>

#include "ptx/trace/sites.hpp"

// What instrumented code writes. Snapshots store these records: see docs/snapshot-format.md.

namespace ptxstep::ptx {

enum class Detail : std::uint8_t {
  Everything,
  /// Leaves out results that can be recomputed from operands, so ptxas can optimise more.
  Memory,
};

enum class RecordKind : std::uint8_t {
  None,     ///< The thread's trace has ended.
  Step,     ///< An instruction begins. The value is its guard predicate, or 1 if it has none.
  Address,  ///< The accessed address, within its state space.
  Value,    ///< A result, or what is stored.
  /// A step with no guard, and its first value.
  StepAndValue,
};

/// A generic address is recorded as one of these.
enum class RecordedSpace : std::uint8_t { Global, Shared, Local, Other };

struct Record {
  std::uint32_t offset = 0;  ///< The instruction's byte offset in the PTX text.
  RecordKind kind = RecordKind::None;
  RecordedSpace space = RecordedSpace::Global;
  std::uint16_t unused = 0;
  std::uint64_t value = 0;
};
static_assert(sizeof(Record) == 16);

constexpr unsigned record_kind_shift = 32;
constexpr unsigned record_space_shift = 40;

/// An access that may fault, or a trap.
struct Suspect {
  std::uint64_t site : 22;  ///< The site's number plus one.
  std::uint64_t space : 2;
  std::uint64_t thread : 40;
  std::uint64_t address;
};
static_assert(sizeof(Suspect) == 16);
constexpr std::uint64_t suspect_slots = 4096;

/// Instrumented code reads this when it starts.
struct TraceControl {
  std::uint64_t data = 0;   ///< The address of the output.
  std::uint64_t first = 0;  ///< The threads to record, or the addresses whose stores are hashed.
  std::uint64_t count = 0;
  std::uint64_t end = 0;  ///< The records' end, relative to `data`. A scratch record follows.
};

/// Each row has one record from each of the `count` threads, so that a warp's stores coalesce. The
/// addresses of the kernel's variables come first, then a row that saves state across calls.
inline std::uint64_t rows_offset(const TracedKernel& kernel) {
  return align_up(kernel.variables().size() * sizeof(std::uint64_t), 256);
}

inline bool records_values(const TraceSite& site, Detail detail) {
  return !site.is_product && (detail == Detail::Everything || site.role != Role::Compute);
}

inline bool records_address(const TraceSite& site) {
  return site.accesses_memory() && !site.passes_argument();
}

}  // namespace ptxstep::ptx
