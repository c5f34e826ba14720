#include "investigate/export/array_file.hpp"

#include <array>

#include "harness/data/element.hpp"
#include "harness/data/npy.hpp"
#include "replay/views/element_reader.hpp"

namespace ptxstep {
namespace {

/// Gathers elements, converted to the file's type, into large writes.
class ArrayStream {
 public:
  ArrayStream(const File& file, ElementType from, ElementType to) : file_(file) {
    if (size_of(from) != size_of(to)) {
      narrow_size_ = size_of(from);
      widened_.resize(std::size_t{1} << (8 * narrow_size_));
      for (std::uint32_t bits = 0; bits < widened_.size(); ++bits) {
        widened_[bits] = static_cast<float>(decode_float(bits, float_format_of(from)));
      }
    }
  }

  void add_bytes(ByteSpan bytes) {
    gathered_.insert(gathered_.end(), bytes.begin(), bytes.end());
    if (gathered_.size() >= mib) {
      flush();
    }
  }

  void add_elements(ByteSpan elements) {
    if (widened_.empty()) {
      add_bytes(elements);
      return;
    }
    values_.resize(elements.size() / narrow_size_);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      values_[i] = widened_[narrow_size_ == 1 ? load<std::uint8_t>(elements, i)
                                              : load<std::uint16_t>(elements, 2 * i)];
    }
    add_bytes(std::as_bytes(std::span(values_)));
  }

  void flush() {
    file_.write(gathered_);
    gathered_.clear();
  }

 private:
  const File& file_;
  std::size_t narrow_size_ = 0;
  std::vector<float> widened_;  ///< The f32 value of each bit pattern of the narrow type.
  std::vector<float> values_;
  Bytes gathered_;
};

/// Streams a view whose vector, rows or columns are each contiguous in the buffer.
void stream_lines(ArrayStream& out, const BoundView& bound) {
  const View& view = bound.view();
  const bool by_rows = view.kind == ViewKind::RowMajor;
  const std::uint64_t lines = by_rows ? bound.rows() : bound.columns();
  const std::uint64_t length = (by_rows ? bound.columns() : bound.rows()) * size_of(view.type);
  BlobReader reader(bound.contents());
  for (std::uint64_t line = 0; line < lines && length != 0; ++line) {
    const std::uint64_t start = (view.offset + line * view.pitch) * size_of(view.type);
    for (std::uint64_t at = start; at < start + length;) {
      const std::uint64_t size = std::min(page_size - at % page_size, start + length - at);
      out.add_elements(reader.page(at / page_size).subspan(at % page_size, size));
      at += size;
    }
  }
}

/// Streams the elements column by column, which is how a packed triangle is stored.
void stream_elements(ArrayStream& out, const BoundView& bound) {
  const Bytes zero(size_of(bound.view().type));
  ElementReader reader(bound);
  for (std::uint64_t column = 0; column < bound.columns(); ++column) {
    for (std::uint64_t row = 0; row < bound.rows(); ++row) {
      const auto index = bound.index_of({row, column});
      out.add_elements(index ? reader.at_index(*index) : zero);
    }
  }
}

void stream_entries(ArrayStream& out, const BoundView& bound) {
  ElementReader reader(bound);
  bound.for_each_entry([&](const SparseEntry& entry) {
    const std::array place{entry.row, entry.column};
    out.add_bytes(std::as_bytes(std::span(place)));
    out.add_elements(reader.at_index(entry.index));
  });
}

ElementType type_to_write(ElementType type, bool keep_bits) {
  const ElementType bits = npy_type_for(type);
  return bits == type || keep_bits ? bits : ElementType::F32;
}

}  // namespace

WrittenArray write_tensor_file(const File& file, const Tensor& tensor, const Blob& elements,
                               bool keep_bits) {
  WrittenArray array{type_to_write(tensor.type, keep_bits), tensor.shape};
  ArrayStream out(file, tensor.type, array.type);
  out.add_bytes(bytes_of(npy_header(npy_description(array.type), array.shape)));
  stream_lines(out, BoundView(plain_view(tensor.type), tensor.name, elements, {}));
  out.flush();
  return array;
}

WrittenArray write_array_file(const File& file, const BoundView& bound, bool keep_bits) {
  const View& view = bound.view();
  WrittenArray array{.type = type_to_write(view.type, keep_bits)};
  const std::string description = npy_description(array.type);
  ArrayStream out(file, view.type, array.type);
  if (view.is_sparse()) {
    array.shape = {0};
    bound.for_each_entry([&](const SparseEntry& /*entry*/) { ++array.shape[0]; });
    const std::string record =
        fmt::format("[('row', '<i8'), ('column', '<i8'), ('value', {})]", description);
    out.add_bytes(bytes_of(npy_header(record, array.shape)));
    stream_entries(out, bound);
  } else {
    array.shape =
        view.is_vector() ? std::vector{bound.rows()} : std::vector{bound.rows(), bound.columns()};
    const bool by_columns = view.kind == ViewKind::ColumnMajor || view.is_packed();
    out.add_bytes(bytes_of(npy_header(description, array.shape, by_columns)));
    if (view.is_packed() || view.increment != 1) {
      stream_elements(out, bound);
    } else {
      stream_lines(out, bound);
    }
  }
  out.flush();
  return array;
}

}  // namespace ptxstep
