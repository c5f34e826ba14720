#include <algorithm>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {
namespace {

template <typename Element>
void submit_fill(CUstream stream, CUdeviceptr address, Element value, std::size_t width,
                 std::size_t height = 1, std::size_t pitch = 0) {
  stream_named(stream);
  if (width != 0 && height != 0) {
    submit(stream, fill_work({address, pitch, value, sizeof(Element), width, height}));
  }
}

/// By doubling, which is quick even in a build that is not optimised.
void repeat_element(MutableByteSpan bytes, unsigned value, std::size_t element_size) {
  std::memcpy(bytes.data(), &value, element_size);
  for (std::size_t done = element_size; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
}

}  // namespace

CUDA_MEMSET_NODE_PARAMS fill_work(const CUDA_MEMSET_NODE_PARAMS& fill) {
  require(std::has_single_bit(fill.elementSize) && fill.elementSize <= 4 && fill.width != 0 &&
          fill.height != 0 && (fill.dst | fill.pitch) % fill.elementSize == 0);
  check_transfer_range(fill.dst, fill.pitch * (fill.height - 1) + fill.width * fill.elementSize);
  return fill;
}

void perform(const CUDA_MEMSET_NODE_PARAMS& fill) {
  for (std::size_t line = 0; line < fill.height; ++line) {
    const auto pieces =
        the<AddressMap>().pieces_of(fill.dst + line * fill.pitch, fill.width * fill.elementSize);
    require(pieces.has_value(), CUDA_ERROR_ILLEGAL_ADDRESS);
    const Unlocked unlocked;
    for (const HostPiece& piece : *pieces) {
      repeat_element(piece.bytes, fill.value, fill.elementSize);
    }
  }
}

SYNCHRONOUS_FUNCTION(cuMemsetD8, 3) { submit_fill(nullptr, call.dstDevice, call.uc, call.N); }
SYNCHRONOUS_FUNCTION(cuMemsetD16, 3) { submit_fill(nullptr, call.dstDevice, call.us, call.N); }
SYNCHRONOUS_FUNCTION(cuMemsetD32, 3) { submit_fill(nullptr, call.dstDevice, call.ui, call.N); }

STREAM_FUNCTION(cuMemsetD8Async, 4) { submit_fill(call.hStream, call.dstDevice, call.uc, call.N); }
STREAM_FUNCTION(cuMemsetD16Async, 4) { submit_fill(call.hStream, call.dstDevice, call.us, call.N); }
STREAM_FUNCTION(cuMemsetD32Async, 4) { submit_fill(call.hStream, call.dstDevice, call.ui, call.N); }

STREAM_FUNCTION(cuMemsetD2D8Async, 6) {
  submit_fill(call.hStream, call.dstDevice, call.uc, call.Width, call.Height, call.dstPitch);
}

STREAM_FUNCTION(cuMemsetD2D16Async, 6) {
  submit_fill(call.hStream, call.dstDevice, call.us, call.Width, call.Height, call.dstPitch);
}

STREAM_FUNCTION(cuMemsetD2D32Async, 6) {
  submit_fill(call.hStream, call.dstDevice, call.ui, call.Width, call.Height, call.dstPitch);
}

}  // namespace ptxstep::stand_in
