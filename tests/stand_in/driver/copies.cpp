#include <algorithm>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/streams.hpp"
#include "tests/stand_in/driver/textures.hpp"

namespace ptxstep::stand_in {
namespace {

/// One end of a copy.
struct CopyEnd {
  CUmemorytype type;
  std::uint64_t base;
  std::uint64_t x, y, z, pitch, height;

  std::uint64_t row(std::uint64_t line, std::uint64_t layer) const {
    return base + x + pitch * (y + line + height * (z + layer));
  }
};

CopyEnd source_of(const CUDA_MEMCPY3D& c) {
  const std::uint64_t base = c.srcMemoryType == CU_MEMORYTYPE_HOST
                                 ? reinterpret_cast<std::uint64_t>(c.srcHost)
                                 : c.srcDevice;
  return {c.srcMemoryType, base, c.srcXInBytes, c.srcY, c.srcZ, c.srcPitch, c.srcHeight};
}

CopyEnd destination_of(const CUDA_MEMCPY3D& c) {
  const std::uint64_t base = c.dstMemoryType == CU_MEMORYTYPE_HOST
                                 ? reinterpret_cast<std::uint64_t>(c.dstHost)
                                 : c.dstDevice;
  return {c.dstMemoryType, base, c.dstXInBytes, c.dstY, c.dstZ, c.dstPitch, c.dstHeight};
}

std::uint64_t extent_of(const CopyEnd& end, const CUDA_MEMCPY3D& layout) {
  return end.row(layout.Height - 1, layout.Depth - 1) + layout.WidthInBytes - end.row(0, 0);
}

/// Refuses an end that is partly the driver's, or should be and is not.
bool is_pageable(const CopyEnd& end, const CUDA_MEMCPY3D& layout) {
  require(end.type != CU_MEMORYTYPE_ARRAY, CUDA_ERROR_NOT_SUPPORTED);
  const std::uint64_t start = end.row(0, 0);
  if (the<AddressMap>().find(start) == nullptr) {
    require(end.type != CU_MEMORYTYPE_DEVICE && start != 0);
    return true;
  }
  check_transfer_range(start, extent_of(end, layout));
  return false;
}

std::vector<HostPiece> pieces_at(std::uint64_t address, std::uint64_t size, bool is_pageable) {
  if (is_pageable) {
    return {{{std::bit_cast<std::byte*>(address), size}}};
  }
  auto pieces = the<AddressMap>().pieces_of(address, size);
  require(pieces.has_value(), CUDA_ERROR_ILLEGAL_ADDRESS);
  return std::move(*pieces);
}

void copy_pieces(std::vector<HostPiece>& to, std::vector<HostPiece>& from) {
  const Unlocked unlocked;
  auto source = from.begin();
  for (auto target = to.begin(); target != to.end();) {
    const std::size_t length = std::min(target->bytes.size(), source->bytes.size());
    std::memmove(target->bytes.data(), source->bytes.data(), length);
    target->bytes = target->bytes.subspan(length);
    source->bytes = source->bytes.subspan(length);
    target += target->bytes.empty() ? 1 : 0;
    source += source->bytes.empty() ? 1 : 0;
  }
}

void stage_source(CopyWork& copy) {
  const CopyEnd source = source_of(copy.layout);
  const auto* const start = std::bit_cast<const std::byte*>(source.row(0, 0));
  copy.staged = std::make_shared<Bytes>(to_bytes({start, extent_of(source, copy.layout)}));
}

void submit_copy(const CUDA_MEMCPY3D& given, CUstream handle, bool is_synchronous) {
  const CUDA_MEMCPY3D layout = with_arrays_as_memory(given);
  const auto stream = stream_named(handle);
  if (layout.WidthInBytes == 0 || layout.Height == 0 || layout.Depth == 0) {
    return;
  }
  CopyWork copy = copy_work(layout);
  const bool must_wait = !stream->capture && (is_synchronous || copy.is_to_pageable);
  if (copy.is_from_pageable && !stream->capture && !must_wait) {
    stage_source(copy);
  }
  submit(handle, std::move(copy));
  if (must_wait) {
    wait_for(stream->context(), {stream->end()});
  }
}

CUDA_MEMCPY3D one_row(CUmemorytype to_type, std::uint64_t to, CUmemorytype from_type,
                      std::uint64_t from, std::size_t size) {
  const bool is_to_host = to_type == CU_MEMORYTYPE_HOST;
  const bool is_from_host = from_type == CU_MEMORYTYPE_HOST;
  return {.srcMemoryType = from_type,
          .srcHost = is_from_host ? std::bit_cast<const void*>(from) : nullptr,
          .srcDevice = is_from_host ? 0 : from,
          .dstMemoryType = to_type,
          .dstHost = is_to_host ? std::bit_cast<void*>(to) : nullptr,
          .dstDevice = is_to_host ? 0 : to,
          .WidthInBytes = size,
          .Height = 1,
          .Depth = 1};
}

template <typename Call>
CUDA_MEMCPY3D upload_in(const Call& call) {
  return one_row(CU_MEMORYTYPE_DEVICE, call.dstDevice, CU_MEMORYTYPE_HOST,
                 reinterpret_cast<std::uint64_t>(call.srcHost), call.ByteCount);
}

template <typename Call>
CUDA_MEMCPY3D download_in(const Call& call) {
  return one_row(CU_MEMORYTYPE_HOST, reinterpret_cast<std::uint64_t>(call.dstHost),
                 CU_MEMORYTYPE_DEVICE, call.srcDevice, call.ByteCount);
}

template <typename Call>
CUDA_MEMCPY3D device_copy_in(const Call& call) {
  return one_row(CU_MEMORYTYPE_DEVICE, call.dstDevice, CU_MEMORYTYPE_DEVICE, call.srcDevice,
                 call.ByteCount);
}

template <typename Call>
CUDA_MEMCPY3D unified_copy_in(const Call& call) {
  return one_row(CU_MEMORYTYPE_UNIFIED, call.dst, CU_MEMORYTYPE_UNIFIED, call.src, call.ByteCount);
}

}  // namespace

CopyWork copy_work(const CUDA_MEMCPY3D& layout) {
  require(layout.WidthInBytes != 0 && layout.Height != 0 && layout.Depth != 0);
  return {layout, is_pageable(source_of(layout), layout),
          is_pageable(destination_of(layout), layout)};
}

void perform(const CopyWork& copy) {
  const CUDA_MEMCPY3D& layout = copy.layout;
  CopyEnd source = source_of(layout);
  if (copy.staged) {
    source.base += reinterpret_cast<std::uint64_t>(copy.staged->data()) - source.row(0, 0);
  }
  for (std::uint64_t layer = 0; layer < layout.Depth; ++layer) {
    for (std::uint64_t line = 0; line < layout.Height; ++line) {
      auto to = pieces_at(destination_of(layout).row(line, layer), layout.WidthInBytes,
                          copy.is_to_pageable);
      auto from = pieces_at(source.row(line, layer), layout.WidthInBytes, copy.is_from_pageable);
      copy_pieces(to, from);
    }
  }
}

SYNCHRONOUS_FUNCTION(cuMemcpy, 3) { submit_copy(unified_copy_in(call), nullptr, true); }
SYNCHRONOUS_FUNCTION(cuMemcpyHtoD, 3) { submit_copy(upload_in(call), nullptr, true); }
SYNCHRONOUS_FUNCTION(cuMemcpyDtoH, 3) { submit_copy(download_in(call), nullptr, true); }
SYNCHRONOUS_FUNCTION(cuMemcpyDtoD, 3) { submit_copy(device_copy_in(call), nullptr, false); }
SYNCHRONOUS_FUNCTION(cuMemcpy3D, 1) { submit_copy(*call.pCopy, nullptr, true); }

STREAM_FUNCTION(cuMemcpyAsync, 4) { submit_copy(unified_copy_in(call), call.hStream, false); }
STREAM_FUNCTION(cuMemcpyHtoDAsync, 4) { submit_copy(upload_in(call), call.hStream, false); }
STREAM_FUNCTION(cuMemcpyDtoHAsync, 4) { submit_copy(download_in(call), call.hStream, false); }
STREAM_FUNCTION(cuMemcpyDtoDAsync, 4) { submit_copy(device_copy_in(call), call.hStream, false); }
STREAM_FUNCTION(cuMemcpy3DAsync, 2) { submit_copy(*call.pCopy, call.hStream, false); }

}  // namespace ptxstep::stand_in
