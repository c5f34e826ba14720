#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/element_type.hpp"
#include "base/files.hpp"

namespace ptxstep {

constexpr std::uint64_t max_array_bytes = 256 * gib;

/// Elements read from a file, in row-major order.
struct Array {
  ElementType type = ElementType::U8;
  std::vector<std::uint64_t> shape;  ///< Empty for a single number.
  Blob contents;
};

/// Makes a blob of elements that come one at a time.
class ArrayBuilder {
 public:
  explicit ArrayBuilder(ElementType type) : type_(type) {}

  /// Room for one more element, valid until the next call.
  MutableByteSpan append();
  /// Returns the elements as a one-dimensional array.
  Array finish();

 private:
  void flush();

  ElementType type_;
  std::uint64_t size_ = 0;
  Bytes page_;
  std::vector<Blob::Page> pages_;
};

/// `count` copies of one element. They share a single page.
Blob repeat_element(ByteSpan element, std::uint64_t count);

/// Reads a file of raw little-endian elements. Throws InputError if it is clearly another format.
Array read_raw_array(const fs::path& path, ElementType type);

}  // namespace ptxstep
