#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/byte_range.hpp"

namespace ptxstep::ptx {

/// A buffer, a module's variable or an allocation of malloc, as it is now.
struct BufferView {
  std::string_view name;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  const std::byte* contents = nullptr;  ///< Only the bytes that were accessed may be read.
  bool is_from_heap = false;
};

class BufferMap {
 public:
  virtual ~BufferMap() = default;
  /// Returns the buffer that holds the address, if there is one.
  virtual std::optional<BufferView> find(std::uint64_t address) const = 0;
};

/// What the launch says of one of its own buffers.
struct DeclaredBuffer {
  std::uint64_t address = 0;
  std::uint32_t element_size = 0;    ///< Zero if it has no declared type.
  std::vector<ByteRange> unwritten;  ///< In rising order.
};

}  // namespace ptxstep::ptx
