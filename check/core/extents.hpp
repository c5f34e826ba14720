#pragma once

#include <map>

#include "base/bytes.hpp"
#include "check/core/buffers.hpp"
#include "ptx/events/events.hpp"

namespace ptxstep::ptx {

/// A buffer or a variable. Its addresses are relative to its state space.
struct Extent {
  std::string name;
  Space space = Space::Global;
  std::uint64_t begin = 0;
  std::uint64_t size = 0;
  std::uint32_t element_size = 0;
  const BufferBounds* bounds = nullptr;
  std::optional<DeviceAddress> pointer{};  ///< The parameter through which the buffer is reached.
  bool is_tensor_memory = false;

  bool holds(std::uint64_t address, std::uint64_t length) const {
    return fits_within(address - begin, length, size);
  }
  /// Elements of an unknown type are as large as the access.
  std::uint64_t element_size_for(std::uint64_t access_size) const {
    return element_size != 0 ? element_size : std::max<std::uint64_t>(access_size, 1);
  }
  std::int64_t index_at(std::uint64_t address, std::uint64_t access_size) const;
  /// "x[3]", or "tensor memory[lane 3, column 0]".
  std::string name_element(std::int64_t index) const;
  /// Fills in the finding's buffer, index and address, and returns "x[3]".
  std::string locate(Finding& finding, std::uint64_t address, std::uint64_t access_size) const;
  /// The same in terms of a tensor, if the buffer has one for that address.
  std::optional<NamedElement> locate_in_tensor(Finding& finding, std::uint64_t address) const;
};

/// The size of one of the values that an access of that length moves.
inline std::uint64_t value_size_of(std::uint64_t length, unsigned elements) {
  return length > 16 ? 1 : std::min<std::uint64_t>(length / std::max(elements, 1U), 8);
}

/// Returns the unqualified name, such as "tile", for the mangled name of a variable in a function.
std::string plain_variable_name(const std::string& symbol);

/// Finds and names the buffers and variables that a launch can access.
class Extents {
 public:
  Extents(const BufferMap& memory, const std::vector<DeclaredBuffer>& buffers,
          std::vector<Extent> shared_variables);

  void set_shared_end(std::uint64_t end) { shared_end_ = end; }
  void set_tensor_memory(const ByteRange& range) { tensor_memory_ = range; }
  /// The size of a dynamic shared array that starts at `begin`.
  std::uint64_t shared_bytes_from(std::uint64_t begin) const {
    return shared_end_ - std::min(shared_end_, begin);
  }

  bool is_declared(std::uint64_t buffer) const { return element_sizes_.contains(buffer); }
  /// A margin that is mapped with the buffer is no part of its extent.
  Extent of(const BufferView& buffer) const;
  /// The buffer that holds the address, unless the address is in a margin.
  std::optional<Extent> buffer_at(std::uint64_t address) const;
  /// Whether an access that ends at this offset from a buffer's address lies partly in a margin.
  bool reaches_margin(std::uint64_t buffer, std::uint64_t end) const;
  /// The buffer, other than a margin, that begins or ends nearest to the address.
  std::optional<Extent> nearest_buffer(std::uint64_t address) const;
  /// The buffer or variable that holds the address, or else its whole state space.
  Extent around(Space space, std::uint64_t address) const;

 private:
  const BufferMap& memory_;
  std::map<std::uint64_t, std::uint32_t> element_sizes_;
  std::map<std::uint64_t, BufferBounds> bounds_;
  std::vector<Extent> shared_variables_;
  std::uint64_t shared_end_ = 0;
  ByteRange tensor_memory_;
};

}  // namespace ptxstep::ptx
