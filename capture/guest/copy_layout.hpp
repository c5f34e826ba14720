#pragma once

#include <optional>
#include <vector>

#include "harness/gpu/driver.hpp"
#include "snapshot/model/provenance.hpp"

namespace ptxstep {

/// A copy or a memset in two or three dimensions. A memset has source address 0.
struct CopyLayout {
  struct Side {
    DeviceAddress start;
    std::uint64_t pitch = 0;
    std::uint64_t height = 0;  ///< The rows from one plane to the next.

    DeviceAddress row_at(std::uint64_t plane, std::uint64_t row) const {
      return start + (plane * height + row) * pitch;
    }
  };
  Side to;
  Side from;
  std::uint64_t width = 0;
  std::uint64_t rows = 1;
  std::uint64_t planes = 1;

  /// Converts a CUDA_MEMCPY2D, CUDA_MEMCPY3D or CUDA_MEMCPY3D_PEER. Returns nothing for a copy to
  /// an array. A copy from an array has source address 0.
  template <typename Copy>
  static std::optional<CopyLayout> of(const Copy& copy) {
    if (copy.dstMemoryType == CU_MEMORYTYPE_ARRAY) {
      return std::nullopt;
    }
    const auto base = [](CUmemorytype type, const void* host, CUdeviceptr device) {
      return DeviceAddress{type == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uint64_t>(host)
                                                      : device};
    };
    Side to{base(copy.dstMemoryType, copy.dstHost, copy.dstDevice) + copy.dstXInBytes,
            copy.dstPitch};
    Side from{base(copy.srcMemoryType, copy.srcHost, copy.srcDevice) + copy.srcXInBytes,
              copy.srcPitch};
    to.start = to.row_at(0, copy.dstY);
    from.start = from.row_at(0, copy.srcY);
    CopyLayout layout{to, from, copy.WidthInBytes, copy.Height};
    if constexpr (requires { copy.Depth; }) {
      layout.to.height = copy.dstHeight;
      layout.from.height = copy.srcHeight;
      layout.to.start = layout.to.row_at(copy.dstZ, 0);
      layout.from.start = layout.from.row_at(copy.srcZ, 0);
      layout.planes = std::max<std::uint64_t>(copy.Depth, 1);
    }
    if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY) {
      layout.from = {};
    }
    return layout;
  }

  /// Returns a transfer for each row, up to the number that a snapshot keeps.
  std::vector<Transfer> transfers() const {
    std::vector<Transfer> each;
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(rows * planes, max_transfers); ++i) {
      each.push_back(
          {to.row_at(i / rows, i % rows), width,
           from.start.value != 0 ? std::optional(from.row_at(i / rows, i % rows)) : std::nullopt});
    }
    return each;
  }
};

/// Returns the ranges that the write-value operations write.
inline std::vector<Transfer> transfers_of(std::span<const CUstreamBatchMemOpParams> operations) {
  std::vector<Transfer> transfers;
  for (const CUstreamBatchMemOpParams& each : operations) {
    if (each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) {
      transfers.push_back({{each.writeValue.address}, sizeof(std::uint32_t)});
    } else if (each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
      transfers.push_back({{each.writeValue.address}, sizeof(std::uint64_t)});
    }
  }
  return transfers;
}

}  // namespace ptxstep
