#pragma once

// A kernel that follows an operator in its stream, and decides on the GPU whether the operator made
// a NaN or an infinity. All blocks scan the outputs, and the last to finish gives the verdict.
// The PTX reads these structs by their offsets.

#include <array>
#include <cstdint>
#include <string>

namespace ptxstep {

/// What one storage held when it was last scanned.
struct StorageStatus {
  std::uint32_t has_nan = 0;
  std::uint32_t infinity_site = 0;  ///< Where its infinities were born, or 0 if it has none.
  std::uint32_t exponent = 0;       ///< No finite element is above 2 to this power.
  std::uint32_t unused = 0;
};

/// If no input is above 2 to the power `e`, no output is above 2 to `degree * e + bits`. While that
/// exponent is at most `limit`, finite inputs give finite outputs. A degree of 0 means no rule.
struct Growth {
  std::uint32_t degree = 0;
  std::uint32_t bits = 0;
  std::uint32_t limit = 0;
};

/// One tensor, as runs of consecutive elements. Run `r` starts at
/// `address + r % rows * row_pitch + r / rows * plane_pitch`.
struct ScanRange {
  enum Flag : std::uint8_t {
    HasStatus = 1,      ///< Its slot says what its storage held before the operator.
    Excuses = 2,        ///< What the slot says is true of what the operator read.
    IsInput = 4,        ///< It still holds what the operator read.
    IsCopied = 8,       ///< It goes to the arena at a birth.
    AddsToStatus = 16,  ///< The operator wrote only part of a storage that has a status.
    HasNoInfinity = 32,
    LeavesUnknown = 64,  ///< No bound is known on the rest of the storage that it is written to.
  };

  std::uint64_t address = 0;
  std::uint64_t run_bytes = 0;
  std::uint64_t row_pitch = 0;
  std::uint64_t plane_pitch = 0;
  std::uint32_t rows = 1;
  std::uint32_t runs = 1;
  std::uint32_t slot = 0;
  std::uint8_t element_size = 0;
  std::uint8_t flags = 0;
  std::uint16_t large_exponent = 0;  ///< The status's exponent if an element is large.
  std::uint64_t infinity = 0;        ///< The bits of the greatest magnitude that is no NaN.
  std::uint32_t copy_offset = 0;
  std::uint16_t small_exponent = 0;  ///< And if none is.
  std::uint16_t large_bits = 0;      ///< The top 16 bits of the least magnitude that is large.

  std::uint64_t end() const {
    return address + (rows - 1) * row_pitch + (runs / rows - 1) * plane_pitch + run_bytes;
  }
};

enum class Sighting : std::uint8_t {
  NanBorn,
  InfinityBorn,
  NanArrived,  ///< An input had one that no scan had seen.
  InfinityArrived,
};
constexpr std::size_t sighting_kinds = 4;

/// One kind of sighting at one site, in the host's memory. All but `count` is of the first.
struct SightingRecord {
  std::uint32_t count = 0;
  std::uint32_t order = 0;  ///< Among all records, from 1. It is written last.
  std::uint64_t serial = 0;
  std::uint64_t address = 0;  ///< Of the first such element of an output.
  std::uint64_t copy_end =
      0;  ///< The inputs lie just below it in the arena's ring, unless it is 0.
  std::uint32_t infinity_site = 0;
  std::uint32_t input_had_infinity = 0;
};

/// In the host's memory.
struct ScanBoard {
  std::uint32_t last_order = 0;  ///< It changes with each new record.
  std::uint32_t unused = 0;
  std::uint64_t released = 0;  ///< The host is done with the arena's ring up to here.
};

/// In the GPU's memory.
struct ScanState {
  std::uint32_t records = 0;
  std::uint32_t unused = 0;
  std::uint64_t claimed = 0;  ///< The arena's ring is in use up to here.
};

struct ScanHeader {
  enum Flag : std::uint32_t {
    SeeksNan = 1,
    SeeksInfinity = 2,
  };

  std::uint64_t scratch = 0;  ///< `scan_scratch_bytes` of zeros, which the kernel leaves so.
  std::uint64_t statuses = 0;
  std::uint64_t records = 0;  ///< The site's, one for each kind of sighting.
  std::uint64_t board = 0;
  std::uint64_t state = 0;
  std::uint64_t arena = 0;
  std::uint64_t arena_size = 0;
  std::uint64_t copy_bytes = 0;
  std::uint64_t serial = 0;
  std::uint32_t site = 0;  ///< From 1.
  std::uint32_t flags = 0;
  std::uint32_t ranges = 0;  ///< The outputs come first. The grid has a row for each.
  Growth growth;
};

static_assert(sizeof(ScanRange) == 64 && sizeof(ScanHeader) == 96 && sizeof(SightingRecord) == 40);

struct ScanTarget {
  /// Whether the kernel may be launched before the one that it follows has ended, which hides a
  /// microsecond. It waits before it reads memory.
  bool starts_early = false;

  std::string_view header() const {
    return starts_early ? ".version 7.8\n.target sm_90\n.address_size 64\n"
                        : ".version 6.3\n.target sm_50\n.address_size 64\n";
  }
  std::string_view wait() const { return starts_early ? "griddepcontrol.wait;" : ""; }
};

constexpr unsigned scan_block_size = 512;
/// Large parameters make a launch slower, so the kernel comes in two sizes.
constexpr std::size_t few_scan_ranges = 6;
constexpr std::size_t max_scan_ranges = 62;

struct ScanJob {
  ScanHeader header;
  std::array<ScanRange, max_scan_ranges> ranges;
};

constexpr std::uint64_t scan_scratch_bytes(std::size_t outputs) { return 32 * (1 + outputs); }

/// Has the kernels `scan_few` and `scan_many`, each of which takes the start of a ScanJob.
std::string scan_kernels_ptx(const ScanTarget& target);

}  // namespace ptxstep
