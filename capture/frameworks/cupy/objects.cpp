#include "capture/frameworks/cupy/objects.hpp"

#include "base/text.hpp"
#include "capture/frameworks/common/foreign_memory.hpp"

namespace ptxstep {
namespace {

// Byte offsets and sizes, as Cython lays out core.pxd and memory.pxd.
constexpr std::size_t array_shape = 40;
constexpr std::size_t array_strides = 64;
constexpr std::size_t array_dtype = 104;
constexpr std::size_t array_data = 112;
constexpr std::size_t array_base = 120;
constexpr std::size_t array_object_size = 128;
constexpr std::size_t pointer_address = 24;
constexpr std::size_t pointer_memory = 40;
constexpr std::size_t pointer_object_size = 48;
constexpr std::size_t memory_address = 16;
constexpr std::size_t memory_size = 24;
constexpr std::size_t memory_object_size = 40;
constexpr std::size_t dtype_scalar_class = 16;

constexpr std::size_t max_cupy_rank = 64;

bool is_none(const PyObject* object) {
  return object == nullptr || name_of_type(type_of_object(object)) == "NoneType";
}

/// Reads a std::vector that another thread may be filling just now.
std::span<const std::int64_t> numbers_at(const PyObject* array, std::size_t offset) {
  const auto* begin = member_of<const std::int64_t*>(array, offset);
  const auto* end = member_of<const std::int64_t*>(array, offset + sizeof begin);
  const bool is_whole = begin != nullptr && begin <= end && end <= begin + max_cupy_rank;
  return is_whole ? std::span(begin, end) : std::span<const std::int64_t>();
}

std::optional<ElementType> element_type_of_dtype(const PyObject* dtype) {
  std::string_view name = name_of_type(member_of<const PyObject*>(dtype, dtype_scalar_class));
  name.remove_prefix(name.rfind('.') + 1);
  if (name.ends_with("longlong")) {
    return name.starts_with('u') ? ElementType::U64 : ElementType::I64;
  }
  return parse_element_type(name);
}

std::optional<Tensor> tensor_with_byte_strides(DeviceAddress address, ElementType type,
                                               std::span<const std::int64_t> shape,
                                               std::span<const std::int64_t> strides) {
  Tensor tensor{.address = address, .type = type};
  const auto element_size = static_cast<std::int64_t>(size_of(type));
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape.size() != strides.size() || shape[i] <= 0 || strides[i] % element_size != 0) {
      return std::nullopt;
    }
    tensor.shape.push_back(static_cast<std::uint64_t>(shape[i]));
    tensor.strides.push_back(strides[i] / element_size);
  }
  return tensor;
}

}  // namespace

std::optional<CupyTypes> CupyTypes::find() {
  const PyReference version = PyReference::imported_module("cupy._version").field("__version__");
  const PyReference array = PyReference::imported_module("cupy._core.core").field("_ndarray_base");
  const PyReference memory = PyReference::imported_module("cupy.cuda.memory");
  if (!version || !array || !memory.field("PooledMemory")) {
    return std::nullopt;
  }
  const auto has_size = [](const PyReference& type, std::size_t size) {
    return type && size_of_instances(type.get()) == size;
  };
  if (!is_among(version.text().substr(0, 3), {"13.", "14."}) ||
      !has_size(array, array_object_size) ||
      !has_size(memory.field("MemoryPointer"), pointer_object_size) ||
      !has_size(memory.field("BaseMemory"), memory_object_size)) {
    throw UnsupportedError("ptxstep knows the releases of CuPy 13 and 14, and this is CuPy {}",
                           version.text());
  }
  return CupyTypes{array.get(), memory.field("PooledMemory").get()};
}

std::optional<CupyData> data_of_cupy_array(const PyObject* array) {
  const auto* pointer = member_of<const PyObject*>(array, array_data);
  if (is_none(pointer) || is_none(member_of<const PyObject*>(pointer, pointer_memory))) {
    return std::nullopt;
  }
  return CupyData{.address = {member_of<std::uint64_t>(pointer, pointer_address)},
                  .memory = member_of<const PyObject*>(pointer, pointer_memory),
                  .is_view = !is_none(member_of<const PyObject*>(array, array_base))};
}

ByteRange range_of_cupy_memory(const PyObject* memory) {
  const auto start = member_of<std::uint64_t>(memory, memory_address);
  return {start, start + member_of<std::uint64_t>(memory, memory_size)};
}

std::optional<Tensor> tensor_of_cupy_array(const PyObject* array) {
  const std::optional<CupyData> data = data_of_cupy_array(array);
  const auto* dtype = member_of<const PyObject*>(array, array_dtype);
  const auto type = is_none(dtype) ? std::nullopt : element_type_of_dtype(dtype);
  if (!data || !type) {
    return std::nullopt;
  }
  std::optional<Tensor> tensor = tensor_with_byte_strides(
      data->address, *type, numbers_at(array, array_shape), numbers_at(array, array_strides));
  const ByteRange extent = tensor ? tensor->extent() : ByteRange();
  const ByteRange memory = range_of_cupy_memory(data->memory);
  // Memory that another library owns may have no size.
  const bool fits = memory.is_empty() || (memory.begin <= extent.begin && extent.end <= memory.end);
  return fits ? std::move(tensor) : std::nullopt;
}

std::optional<Tensor> tensor_in_carray(ByteSpan value, ElementType type) {
  // It holds a pointer, the number of elements, the shape and the strides.
  constexpr std::size_t pair = 2 * sizeof(std::int64_t);
  if (value.size() < pair || value.size() % pair != 0 || value.size() > pair * max_cupy_rank) {
    return std::nullopt;
  }
  std::vector<std::int64_t> numbers((value.size() - pair) / sizeof(std::int64_t));
  std::ranges::copy(value.subspan(pair), std::as_writable_bytes(std::span(numbers)).begin());
  const std::size_t rank = numbers.size() / 2;
  std::optional<Tensor> tensor =
      tensor_with_byte_strides({load<std::uint64_t>(value)}, type, std::span(numbers).first(rank),
                               std::span(numbers).last(rank));
  const auto count = load<std::uint64_t>(value, sizeof(std::uint64_t));
  return tensor && tensor->element_count() == count ? std::move(tensor) : std::nullopt;
}

}  // namespace ptxstep
