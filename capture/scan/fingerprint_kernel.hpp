#pragma once

// A kernel that follows an operator in its stream, and fingerprints each of its outputs. A row of
// the grid takes one range, and its last block writes the result to a ring in the host's memory.

#include "base/element_type.hpp"
#include "capture/scan/scan_kernel.hpp"

namespace ptxstep {

constexpr std::uint32_t fingerprint_ring_size = 131072;

struct FingerprintHeader {
  std::uint64_t scratch = 0;  ///< `fingerprint_scratch_bytes` of zeros, which the kernel leaves so.
  std::uint64_t counter = 0;  ///< Of the fingerprints so far, in the GPU's memory.
  std::uint64_t ring = 0;
  // These go into each fingerprint.
  std::uint64_t first_launch = 0;
  std::uint32_t op = 0;
  std::uint32_t launches = 0;
};

struct FingerprintJob {
  FingerprintHeader header;
  std::array<ScanRange, max_scan_ranges> ranges;
};
static_assert(sizeof(FingerprintHeader) == 40);

constexpr std::uint64_t fingerprint_scratch_bytes(std::size_t ranges) { return 32 * ranges; }

/// Makes `range` that of tensor number `tensor`, whose elements have the type.
void set_fingerprinted(ScanRange& range, std::uint16_t tensor, ElementType type);

/// Has the kernels `fingerprint_few` and `fingerprint_many`.
std::string fingerprint_kernels_ptx(const ScanTarget& target);

}  // namespace ptxstep
