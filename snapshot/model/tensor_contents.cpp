#include "snapshot/model/tensor_contents.hpp"

#include <algorithm>
#include <cstring>

#include "base/range_set.hpp"
#include "base/text.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

/// At most this much of a strided tensor's memory, and of its elements, is held at once.
constexpr std::uint64_t max_bytes_in_hand = 256 * mib;
constexpr std::uint64_t max_repeated_bytes = 16 * gib;

/// Calls `visit(offset)` for `count` elements from element `first` on. The offsets are in bytes
/// from `start`.
template <typename Visit>
void for_each_offset(const Tensor& tensor, DeviceAddress start, std::uint64_t first,
                     std::uint64_t count, const Visit& visit) {
  const std::uint64_t row_length = tensor.shape.empty() ? 1 : tensor.shape.back();
  const std::uint64_t step =
      tensor.shape.empty()
          ? 0
          : static_cast<std::uint64_t>(tensor.strides.back()) * size_of(tensor.type);
  Position position = position_of_number(tensor.shape, first);
  for (std::uint64_t column = first % row_length; count != 0; column = 0) {
    const std::uint64_t run = std::min(count, row_length - column);
    std::uint64_t offset = address_of(tensor, position) - start;
    for (std::uint64_t i = 0; i < run; ++i, offset += step) {
      visit(offset);
    }
    count -= run;
    // Move to the start of the next row.
    for (std::size_t i = position.size(); i-- > 0;) {
      const bool carries = i + 1 == position.size() || ++position[i] == tensor.shape[i];
      if (!carries) {
        break;
      }
      position[i] = 0;
    }
  }
}

/// Fills `band` with the elements from `first` on. Memory is read a window at a time, because a
/// transposed tensor would otherwise fetch a page for every element.
void gather_band(const Tensor& tensor, DeviceAddress start, const Blob& contents,
                 std::uint64_t first, MutableByteSpan band) {
  const std::size_t size = size_of(tensor.type);
  const std::uint64_t end = tensor.extent().end - start.value;
  for (std::uint64_t from = tensor.extent().begin - start.value; from < end;
       from += max_bytes_in_hand) {
    const std::uint64_t length = std::min(max_bytes_in_hand, end - from);
    Bytes window;
    std::byte* out = band.data();
    for_each_offset(tensor, start, first, band.size() / size, [&](std::uint64_t offset) {
      if (offset - from < length) {
        if (window.empty()) {
          window = contents.read(from, length);
        }
        std::memcpy(out, &window[offset - from], size);
      }
      out += size;
    });
  }
}

}  // namespace

Blob bytes_under(const Tensor& tensor, DeviceAddress start, const Blob& contents) {
  const ByteRange extent = tensor.extent();
  return extent.is_empty() ? Blob() : contents.slice(extent.begin - start.value, extent.size());
}

Blob gather_elements(const Tensor& tensor, DeviceAddress start, const Blob& contents) {
  if (is_contiguous(tensor) || tensor.element_count() == 0) {
    return bytes_under(tensor, start, contents);
  }
  const std::size_t size = size_of(tensor.type);
  if (tensor.element_count() > std::max(contents.size(), max_repeated_bytes) / size) {
    throw UnsupportedError("the tensor '{}' is {} in only {}, which is too large to expand",
                           excerpt(tensor.name), describe_shape(tensor),
                           format_size(tensor.extent().size()));
  }
  const std::uint64_t total = tensor.element_count() * size;
  Bytes band;
  return Blob::generate(total, [&](std::uint64_t offset, MutableByteSpan page) {
    if (offset % max_bytes_in_hand == 0) {
      band.resize(std::min(max_bytes_in_hand, total - offset));
      gather_band(tensor, start, contents, offset / size, band);
    }
    std::memcpy(page.data(), &band[offset % max_bytes_in_hand], page.size());
  });
}

Blob overlay_elements(const Tensor& tensor, DeviceAddress start, const Blob& under,
                      const Blob& over) {
  const ByteRange extent = tensor.extent();
  if (is_dense(tensor)) {
    return overlay(under, over, RangeSet(extent.begin, extent.end), start.value);
  }
  const std::size_t size = size_of(tensor.type);
  std::vector<Blob::Page> changes;
  for (const std::uint64_t index : differing_pages(under, over)) {
    const DeviceAddress page = start + index * page_size;
    if (!extent.overlaps({page.value, page.value + page_size})) {
      continue;
    }
    Bytes bytes = under.read_page(index);
    const Bytes theirs = over.read_page(index);
    for (std::size_t at = 0; at + size <= bytes.size(); at += size) {
      if (std::memcmp(&bytes[at], &theirs[at], size) != 0 && position_at(tensor, page + at)) {
        std::memcpy(&bytes[at], &theirs[at], size);
      }
    }
    changes.push_back(make_page(index, bytes));
  }
  return under.with_pages(changes);
}

}  // namespace ptxstep
