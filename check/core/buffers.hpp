#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_range.hpp"
#include "base/finding.hpp"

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

/// An element of one of the program's tensors, or a place that is counted from one.
struct NamedElement {
  std::string name;  ///< Such as "out[200, 3]".
  std::string tensor;
  std::string shape;  ///< Such as "f32[256, 8]".
  ByteRange extent;   ///< The tensor's addresses.
};

/// What the program says of a buffer that may be part of a pool.
struct BufferBounds {
  /// The bytes beyond this size are a margin, which is mapped but belongs to no array.
  std::uint64_t size = UINT64_MAX;
  /// Fills in the finding's tensor and index for an address in or near the buffer, if a tensor
  /// applies. The last argument is the pointer that the access came from.
  std::function<std::optional<NamedElement>(Finding&, DeviceAddress, std::optional<DeviceAddress>)>
      locate{};
};

/// What the launch says of one of its own buffers.
struct DeclaredBuffer {
  std::uint64_t address = 0;
  std::uint32_t element_size = 0;    ///< Zero if it has no declared type.
  std::vector<ByteRange> unwritten;  ///< In rising order.
  BufferBounds bounds{};
};

}  // namespace ptxstep::ptx
