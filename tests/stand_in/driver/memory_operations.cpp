// Words that a stream writes, or waits for, with no kernel.

#include <thread>

#include "tests/stand_in/driver/address_map.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/streams.hpp"

namespace ptxstep::stand_in {
namespace {

template <typename Word>
std::atomic_ref<Word> word_at(std::uint64_t address) {
  const auto pieces = the<AddressMap>().pieces_of(address, sizeof(Word));
  require(pieces.has_value(), CUDA_ERROR_ILLEGAL_ADDRESS);
  return std::atomic_ref(*reinterpret_cast<Word*>(pieces->front().bytes.data()));
}

template <typename Word>
bool meets_condition(Word found, Word value, unsigned flags) {
  switch (flags & 3) {
    case CU_STREAM_WAIT_VALUE_GEQ:
      return static_cast<std::make_signed_t<Word>>(found - value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
      return found == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (found & value) != 0;
    default:
      return ~(found | value) != 0;
  }
}

template <typename Word>
void wait_for_word(std::uint64_t address, Word value, unsigned flags, const Context& context) {
  while (!context.has_failed() && !meets_condition(word_at<Word>(address).load(), value, flags)) {
    const Unlocked unlocked;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

template <typename Call>
void submit_operation(const Call& call, CUstreamBatchMemOpType type) {
  stream_named(call.stream);
  // Waits and writes are laid out alike, and the narrow value is the wide one's lower half.
  CUstreamBatchMemOpParams operation{};
  operation.writeValue = {.operation = type, .address = call.addr, .flags = call.flags};
  operation.writeValue.value64 = call.value;
  submit(call.stream, memory_operations({&operation, 1}));
}

}  // namespace

MemoryOperations memory_operations(std::span<const CUstreamBatchMemOpParams> operations) {
  for (const CUstreamBatchMemOpParams& each : operations) {
    const bool is_wide = each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64 ||
                         each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
    require(is_wide || each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
                each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32,
            CUDA_ERROR_NOT_SUPPORTED);
    const std::uint64_t size = is_wide ? 8 : 4;
    require(each.writeValue.address % size == 0);
    check_transfer_range(each.writeValue.address, size);
  }
  return {{operations.begin(), operations.end()}};
}

void perform(const MemoryOperations& batch, const Context& context) {
  for (const CUstreamBatchMemOpParams& each : batch.operations) {
    const auto& write = each.writeValue;
    const auto& wait = each.waitValue;
    if (context.has_failed()) {
      return;
    }
    if (each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) {
      word_at<cuuint32_t>(write.address) = write.value;
    } else if (each.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64) {
      word_at<cuuint64_t>(write.address) = write.value64;
    } else if (each.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32) {
      wait_for_word(wait.address, wait.value, wait.flags, context);
    } else {
      wait_for_word(wait.address, wait.value64, wait.flags, context);
    }
  }
}

STREAM_FUNCTION(cuStreamWriteValue32, 4) {
  submit_operation(call, CU_STREAM_MEM_OP_WRITE_VALUE_32);
}
STREAM_FUNCTION(cuStreamWriteValue64, 4) {
  submit_operation(call, CU_STREAM_MEM_OP_WRITE_VALUE_64);
}
STREAM_FUNCTION(cuStreamWaitValue32, 4) { submit_operation(call, CU_STREAM_MEM_OP_WAIT_VALUE_32); }
STREAM_FUNCTION(cuStreamWaitValue64, 4) { submit_operation(call, CU_STREAM_MEM_OP_WAIT_VALUE_64); }

STREAM_FUNCTION(cuStreamBatchMemOp, 4) {
  stream_named(call.stream);
  submit(call.stream, memory_operations({call.paramArray, call.count}));
}

}  // namespace ptxstep::stand_in
