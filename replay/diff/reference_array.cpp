#include "replay/diff/reference_array.hpp"

#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/npy.hpp"
#include "harness/data/safetensors.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "snapshot/model/tensor_contents.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

std::uint64_t elements_in_shape(const std::vector<std::uint64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

std::string array_shape_text(const std::vector<std::uint64_t>& shape) {
  std::vector<std::string> sides;
  std::ranges::transform(shape, std::back_inserter(sides),
                         [](auto n) { return std::to_string(n); });
  return shape.empty() ? "1" : join(sides, "x");
}

bool is_nan_element(ElementType type, ByteSpan bytes) {
  return class_of(type) == ElementClass::Float && std::isnan(decode_element(type, bytes).real());
}

/// Types that NumPy lacks may come as their bits, as --save writes them.
Array describe_npy_for(const fs::path& file, ElementType type) {
  const std::optional<ElementType> named = npy_element_type(file);
  return describe_npy(file, !named || named == npy_type_for(type) ? std::optional(type) : named);
}

/// Converts by value, rounding to nearest. Throws InputError if type `to` cannot hold the value.
void convert_element(ElementType from, ByteSpan value, ElementType to, MutableByteSpan out) {
  if (from == to) {
    std::ranges::copy(value, out.begin());
    return;
  }
  if (is_integer(to)) {
    parse_element(to,
                  is_integer(from) ? format_element(from, value)
                                   : fmt::format("{}", decode_element(from, value).real()),
                  out);
    return;
  }
  const std::complex<double> number = decode_element(from, value);
  const ElementType part = component_type(to);
  encode_real(part, number.real(), out);
  if (part != to) {
    encode_real(part, number.imag(), out.subspan(size_of(part)));
  }
  if (std::isfinite(std::abs(number)) && !std::isfinite(std::abs(decode_element(to, out)))) {
    throw InputError("{} is outside the range of {}", format_element(from, value), to_string(to));
  }
}

/// Returns a copy of `onto` in which `write(index, out)` has set each element of the view. The
/// elements are visited by rising index.
template <typename Write>
Blob rewrite_view(const BoundView& bound, const Blob& onto, const Write& write) {
  const std::size_t size = size_of(bound.view().type);
  std::vector<Blob::Page> pages;
  Bytes bytes;
  std::uint64_t page = 0;
  const auto keep_page = [&] {
    if (!bytes.empty()) {
      pages.push_back(make_page(page, bytes));
    }
  };
  bound.for_each_run(0, bound.rows(), [&](const ElementRun& run) {
    for (std::uint64_t i = 0; i < run.count; ++i) {
      const std::uint64_t index = run.index + i * run.stride;
      if (bytes.empty() || index * size / page_size != page) {
        keep_page();
        page = index * size / page_size;
        bytes = onto.read_page(page);
      }
      write(index, MutableByteSpan(bytes).subspan(index * size % page_size, size));
    }
  });
  keep_page();
  return onto.with_pages(pages);
}

}  // namespace

ReferenceArray::ReferenceArray(const Reference& reference, const FoundBuffer& found,
                               const ViewChoices& choices)
    : file_(reference.file), key_(reference.key) {
  const std::string& name = reference.name;
  const Launch& launch = found.recorded.launch;
  const Outcome* outcome = found.recorded.outcome ? &*found.recorded.outcome : nullptr;
  start_ = launch.buffers[found.place.buffer].address;
  contents_ = outcome ? outcome->contents_after(launch, found.place.buffer)
                      : launch.buffers[found.place.buffer].contents;
  if (const Tensor* tensor = tensor_of_found(found, name, choices)) {
    tensor_ = *tensor;
    bind_tensor(name);
    return;
  }
  const std::vector<TypedView> views = views_of_found(found, name, contents_, choices);
  typed_ = views.front();
  const ElementType type = typed_.view.type;
  read_header(type);
  choose_view(views, file_shape_);
  if (class_of(file_type_) == ElementClass::Complex &&
      class_of(typed_.view.type) != ElementClass::Complex) {
    throw InputError("{0}: it holds {1}, and {2} holds {3}; --as {2}={1} reads it as complex",
                     file_.string(), to_string(file_type_), name, to_string(type));
  }
  result_.emplace(typed_.view, name, contents_, index_buffer_lookup(launch, outcome));
  check_shape(name, file_shape_);
  if (typed_.view.is_vector() && typed_.view.increment == 1 && file_shape_.size() == 2) {
    typed_.view = {.type = typed_.view.type,
                   .kind = ViewKind::RowMajor,
                   .offset = typed_.view.offset,
                   .rows = file_shape_[0],
                   .columns = file_shape_[1],
                   .pitch = file_shape_[1]};
    result_.emplace(typed_.view, name, contents_, BufferLookup{});
  }
}

void ReferenceArray::read_header(ElementType type) {
  const Array array =
      is_safetensors(file_) ? describe_safetensor(file_, key_) : describe_npy_for(file_, type);
  file_type_ = array.type;
  file_shape_ = array.shape;
}

void ReferenceArray::bind_tensor(const std::string& name) {
  const Tensor& tensor = tensor_.value();
  read_header(tensor.type);
  const bool is_flat =
      file_shape_.size() <= 1 && elements_in_shape(file_shape_) == tensor.element_count();
  const bool loses_a_part = class_of(file_type_) == ElementClass::Complex &&
                            class_of(tensor.type) != ElementClass::Complex;
  if ((file_shape_ != tensor.shape && !is_flat) || loses_a_part) {
    throw InputError("{}: its array is {}, but {} is {}", file_.string(),
                     describe_shape(file_type_, file_shape_), name, describe_shape(tensor));
  }
  typed_ = {plain_view(tensor.type), TypeOrigin::Tensor};
  result_.emplace(typed_.view, name, gather_elements(tensor, start_, contents_), BufferLookup{});
}

void ReferenceArray::choose_view(const std::vector<TypedView>& views,
                                 const std::vector<std::uint64_t>& shape) {
  View& view = typed_.view;
  const std::uint64_t start = view.offset * size_of(view.type);
  if (typed_.origin == TypeOrigin::Guess && views.size() == 1 && !view.length &&
      start % size_of(file_type_) == 0) {
    view = {.type = file_type_, .offset = start / size_of(file_type_)};
  }
  // A flat array is compared with the raw buffer, unless it has exactly as many elements as the
  // view and the view is a vector or row-major.
  const bool is_in_order = view.is_vector() || view.kind == ViewKind::RowMajor;
  const std::uint64_t shown = view.is_vector() ? view.length.value_or(0) : view.rows * view.columns;
  const bool stands_for_view = is_in_order && elements_in_shape(shape) == shown;
  if (shape.size() < 2 && typed_.origin == TypeOrigin::Spec && !stands_for_view) {
    view = plain_view(view.type);
  }
}

void ReferenceArray::check_shape(const std::string& name,
                                 const std::vector<std::uint64_t>& shape) const {
  const View& view = typed_.view;
  const std::uint64_t count = elements_in_shape(shape);
  if (view.is_sparse()) {
    throw InputError("{}: {} is sparse, so compare a flat array of its stored values, with no view",
                     file_.string(), name);
  }
  const bool is_in_order = view.is_vector() || view.kind == ViewKind::RowMajor;
  const bool fits = shape.size() == 2 && !view.is_vector()
                        ? shape[0] == view.rows && shape[1] == view.columns
                        : is_in_order && count == result_->element_count();
  if (!fits) {
    throw InputError(
        "{0}: its array is {1}, but {2} is {3}, with {4}; --as {2}=VIEW compares a part of it, or "
        "gives it another shape",
        file_.string(), array_shape_text(shape), name, describe(typed_),
        counted(result_->element_count(), "element"));
  }
}

Blob ReferenceArray::expected() const {
  const ElementType type = typed_.view.type;
  BlobReader values(
      (is_safetensors(file_) ? read_safetensor(file_, key_) : read_npy(file_, file_type_))
          .contents);
  Bytes value(size_of(file_type_));
  Bytes converted(size_of(type));
  const std::size_t part = size_of(component_type(type));
  return rewrite_view(*result_, result_->contents(), [&](std::uint64_t index, MutableByteSpan out) {
    const Coordinates place = result_->locate(index);
    const std::uint64_t position = place.row * result_->columns() + place.column;
    values.read(position * value.size(), value);
    try {
      convert_element(file_type_, value, type, converted);
    } catch (const InputError& error) {
      throw InputError("{}: element {}: {}", file_.string(), position, error.what());
    }
    // Where both values are NaN, keep the result's bits: NumPy's NaN differs from a GPU's.
    for (std::size_t at = 0; at < out.size(); at += part) {
      const ByteSpan wanted = ByteSpan(converted).subspan(at, part);
      if (!is_nan_element(component_type(type), wanted) ||
          !is_nan_element(component_type(type), out.subspan(at))) {
        std::ranges::copy(wanted, out.subspan(at).begin());
      }
    }
  });
}

Blob ReferenceArray::with_result_in(const Blob& others) const {
  if (tensor_) {
    return overlay_elements(*tensor_, start_, others, contents_);
  }
  BlobReader result(result_->contents());
  return rewrite_view(*result_, others, [&](std::uint64_t index, MutableByteSpan out) {
    result.read(index * out.size(), out);
  });
}

}  // namespace ptxstep
