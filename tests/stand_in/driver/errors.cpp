#include <algorithm>

#include "tests/stand_in/driver/entry.hpp"

namespace ptxstep::stand_in {
namespace {

struct NamedResult {
  CUresult result;
  const char* name;
  const char* text;
};

const NamedResult& named_result(CUresult result) {
#define NAMED(name, text) \
  NamedResult { name, #name, text }
  static constexpr std::array known{
      NAMED(CUDA_SUCCESS, "no error"),
      NAMED(CUDA_ERROR_INVALID_VALUE, "an argument is wrong"),
      NAMED(CUDA_ERROR_OUT_OF_MEMORY, "memory has run out"),
      NAMED(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
      NAMED(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
      NAMED(CUDA_ERROR_INVALID_IMAGE, "the code is of no known kind"),
      NAMED(CUDA_ERROR_INVALID_CONTEXT, "the context is wrong"),
      NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU, "the code has no PTX"),
      NAMED(CUDA_ERROR_UNSUPPORTED_LIMIT, "there is no such limit"),
      NAMED(CUDA_ERROR_INVALID_PTX, "the PTX is wrong"),
      NAMED(CUDA_ERROR_INVALID_HANDLE, "a handle is wrong"),
      NAMED(CUDA_ERROR_ILLEGAL_STATE, "the call does not fit the state"),
      NAMED(CUDA_ERROR_NOT_FOUND, "there is no such symbol"),
      NAMED(CUDA_ERROR_NOT_READY, "work is under way"),
      NAMED(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
      NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed"),
      NAMED(CUDA_ERROR_ASSERT, "a kernel's assertion failed"),
      NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
      NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
      NAMED(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
      NAMED(CUDA_ERROR_LAUNCH_FAILED, "a kernel trapped"),
      NAMED(CUDA_ERROR_NOT_SUPPORTED, "the stand-in driver cannot do that"),
      NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
      NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was spoilt"),
      NAMED(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
      NAMED(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture cannot wait for work outside it"),
      NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capture"),
      NAMED(CUDA_ERROR_CAPTURED_EVENT, "the event belongs to a capture"),
  };
#undef NAMED
  const auto* const found = std::ranges::find(known, result, &NamedResult::result);
  require(found != known.end());
  return *found;
}

}  // namespace

DRIVER_FUNCTION(cuGetErrorName, 2) {
  *call.pStr = nullptr;
  *call.pStr = named_result(call.error).name;
}

DRIVER_FUNCTION(cuGetErrorString, 2) {
  *call.pStr = nullptr;
  *call.pStr = named_result(call.error).text;
}

}  // namespace ptxstep::stand_in
