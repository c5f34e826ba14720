// The format is NumPy's numpy.lib.format: a magic string, a version, the length of a header, the
// header as a Python dictionary, and the elements.

#include "harness/data/npy.hpp"

#include <algorithm>
#include <array>

#include <sys/mman.h>

#include "base/text.hpp"
#include "harness/data/element.hpp"

namespace ptxstep {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::uint64_t max_npy_header_bytes = mib;
constexpr std::size_t max_npy_dimensions = 64;

struct NpyTypeCode {
  std::string_view code;
  ElementType type;
};

constexpr std::array<NpyTypeCode, 14> npy_type_codes{{
    {"i1", ElementType::I8},
    {"i2", ElementType::I16},
    {"i4", ElementType::I32},
    {"i8", ElementType::I64},
    {"u1", ElementType::U8},
    {"u2", ElementType::U16},
    {"u4", ElementType::U32},
    {"u8", ElementType::U64},
    {"f2", ElementType::F16},
    {"f4", ElementType::F32},
    {"f8", ElementType::F64},
    {"c8", ElementType::C64},
    {"c16", ElementType::C128},
    {"b1", ElementType::U8},
}};

bool numpy_has_type(ElementType type) {
  return std::ranges::count(npy_type_codes, type, &NpyTypeCode::type) != 0;
}

struct NpyHeader {
  std::string descr;
  bool fortran_order = false;
  std::vector<std::uint64_t> shape;
  std::uint64_t data_offset = 0;
};

/// The rest of the dictionary, from the start of a key's value.
std::string_view npy_header_value(const File& file, std::string_view text, std::string_view key) {
  const std::size_t colon = text.find(':', text.find(key));
  if (colon == std::string_view::npos) {
    throw InputError("{}: its header has no '{}'", file.path().string(), key);
  }
  return trim(text.substr(colon + 1));
}

std::vector<std::uint64_t> parse_npy_shape(const File& file, std::string_view text) {
  const auto damaged = [&] {
    return InputError("{}: the shape in its header is damaged", file.path().string());
  };
  const std::size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos) {
    throw damaged();
  }
  auto pieces = split(text.substr(1, end - 1), ',');
  if (trim(pieces.back()).empty()) {
    pieces.pop_back();
  }
  std::vector<std::uint64_t> shape;
  for (const std::string_view piece : pieces) {
    // Python 2 wrote long integers as "3L".
    const auto length = parse_unsigned(trim(piece.substr(0, piece.rfind('L'))));
    if (!length || shape.size() == max_npy_dimensions) {
      throw damaged();
    }
    shape.push_back(*length);
  }
  return shape;
}

NpyHeader read_npy_header(const File& file) {
  const std::string name = file.path().string();
  std::array<std::byte, 12> start{};
  const std::string_view start_text = text_of(ByteSpan(start).first(file.read(start)));
  if (start_text.starts_with("PK")) {
    throw InputError("{}: it is an archive of arrays; save one of them with numpy.save", name);
  }
  if (!start_text.starts_with(npy_magic) || start_text.size() < start.size()) {
    throw InputError("{}: it does not start as a .npy file does", name);
  }
  const auto version = std::to_integer<int>(start[6]);
  if (version < 1 || version > 3) {
    throw InputError("{}: it is .npy version {}; versions 1 to 3 are known", name, version);
  }
  const std::uint64_t text_offset = version == 1 ? 10 : 12;
  const std::uint64_t length =
      version == 1 ? load<std::uint16_t>(start, 8) : load<std::uint32_t>(start, 8);
  if (length > max_npy_header_bytes) {
    throw InputError("{}: its header is larger than the limit of {}", name,
                     format_size(max_npy_header_bytes));
  }
  Bytes bytes(length);
  file.read_at(text_offset, bytes);
  const std::string_view text = text_of(bytes);

  const std::string_view descr = npy_header_value(file, text, "descr");
  if (!descr.starts_with('\'') && !descr.starts_with('"')) {
    throw InputError("{}: it holds records; save one field, or a.view(numpy.uint8)", name);
  }
  const std::string_view order = npy_header_value(file, text, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) {
    throw InputError("{}: 'fortran_order' in its header is neither True nor False", name);
  }
  return {.descr = std::string(descr.substr(1, descr.find(descr[0], 1) - 1)),
          .fortran_order = order.starts_with("True"),
          .shape = parse_npy_shape(file, npy_header_value(file, text, "shape")),
          .data_offset = text_offset + length};
}

std::string_view npy_type_code(std::string_view descr) {
  return descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
}

std::optional<ElementType> type_named_by(std::string_view descr) {
  // ml_dtypes saves float8_e5m2 as "f1", and its other types as opaque bytes.
  if (npy_type_code(descr) == "f1") {
    return ElementType::E5M2;
  }
  const auto* const found =
      std::ranges::find(npy_type_codes, npy_type_code(descr), &NpyTypeCode::code);
  return found == npy_type_codes.end() ? std::nullopt : std::optional(found->type);
}

ElementType choose_npy_type(const fs::path& path, std::string_view descr,
                            std::optional<ElementType> wanted) {
  const std::string_view code = npy_type_code(descr);
  // NumPy writes opaque bytes with no byte order ("|V1"), and ml_dtypes with one ("<V1").
  if (descr == "<V1" && wanted == ElementType::E5M2) {
    throw InputError(
        "{}: it holds one of ml_dtypes' types other than e5m2, which is saved as '<f1'; if that "
        "is float8_e4m3fn, give \"type\" as e4m3",
        path.string());
  }
  if (wanted && !numpy_has_type(*wanted) && code.size() == 2 &&
      contains("Vui", code.substr(0, 1)) && parse_unsigned(code.substr(1)) == size_of(*wanted)) {
    return *wanted;
  }
  if (code == "V1" || code == "V2") {
    throw InputError("{}: NumPy has no name for its elements ('{}'); give \"type\" as {}",
                     path.string(), excerpt(descr),
                     code == "V2" ? "bf16" : "e4m3 if they are float8_e4m3fn");
  }
  const std::optional<ElementType> held = type_named_by(descr);
  if (!held) {
    throw InputError("{}: its elements ('{}') are not numbers of a type that a kernel can use",
                     path.string(), excerpt(descr));
  }
  if (wanted && wanted != held) {
    throw InputError("{}: it holds {}, not {}; convert it with astype, or leave the type out",
                     path.string(), to_string(*held), to_string(*wanted));
  }
  return *held;
}

std::uint64_t checked_npy_data_size(const File& file, const NpyHeader& header, ElementType type) {
  std::uint64_t size = std::ranges::count(header.shape, 0U) != 0 ? 0 : size_of(type);
  for (const std::uint64_t length : header.shape) {
    if (__builtin_mul_overflow(size, length, &size) || size > max_array_bytes) {
      throw InputError("{}: its array is larger than the limit of {}", file.path().string(),
                       format_size(max_array_bytes));
    }
  }
  if (const std::uint64_t held = file.size() - header.data_offset; held != size) {
    throw InputError("{}: its shape needs {} of data, but it holds {}", file.path().string(),
                     counted(size, "byte"), held);
  }
  return size;
}

/// Reads the elements of a Fortran-order file in C order. The file is mapped, because that order
/// strides across all of it.
class FortranOrderReader {
 public:
  FortranOrderReader(const File& file, const NpyHeader& header, std::size_t element_size)
      : size_(file.size()),
        mapping_(::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0)),
        element_size_(element_size),
        offset_(header.data_offset) {
    if (mapping_ == MAP_FAILED) {
      throw SystemError("{}: cannot map it: {}", file.path().string(), last_system_error());
    }
    std::uint64_t stride = element_size;
    for (const std::uint64_t length : header.shape) {
      axes_.insert(axes_.begin(), {.length = length, .stride = stride});
      stride *= length;
    }
  }
  FortranOrderReader(const FortranOrderReader&) = delete;
  FortranOrderReader& operator=(const FortranOrderReader&) = delete;
  ~FortranOrderReader() { ::munmap(mapping_, size_); }

  void read_next(MutableByteSpan out) {
    for (std::size_t done = 0; done < out.size(); done += element_size_) {
      std::memcpy(&out[done], static_cast<const std::byte*>(mapping_) + offset_, element_size_);
      for (Axis& axis : axes_) {
        offset_ += axis.stride;
        if (++axis.position < axis.length) {
          break;
        }
        offset_ -= axis.length * axis.stride;
        axis.position = 0;
      }
    }
  }

 private:
  struct Axis {
    std::uint64_t length = 0;
    std::uint64_t stride = 0;
    std::uint64_t position = 0;
  };
  std::size_t size_;
  void* mapping_;
  std::size_t element_size_;
  std::uint64_t offset_;
  std::vector<Axis> axes_;  ///< The last axis first.
};

}  // namespace

bool has_npy_magic(const fs::path& path) {
  std::array<std::byte, npy_magic.size()> start{};
  File::open_for_reading(path).read(start);
  return text_of(start) == npy_magic;
}

std::optional<ElementType> npy_element_type(const fs::path& path) {
  return type_named_by(read_npy_header(File::open_for_reading(path)).descr);
}

Array describe_npy(const fs::path& path, std::optional<ElementType> type) {
  const File file = File::open_for_reading(path);
  const NpyHeader header = read_npy_header(file);
  Array array{.type = choose_npy_type(path, header.descr, type), .shape = header.shape};
  array.contents = Blob(checked_npy_data_size(file, header, array.type));
  return array;
}

Array read_npy(const fs::path& path, std::optional<ElementType> type) {
  const File file = File::open_for_reading(path);
  const NpyHeader header = read_npy_header(file);
  Array array{.type = choose_npy_type(path, header.descr, type), .shape = header.shape};
  const std::uint64_t size = checked_npy_data_size(file, header, array.type);

  std::optional<FortranOrderReader> reordered;
  if (header.fortran_order) {
    reordered.emplace(file, header, size_of(array.type));
  }
  const std::size_t word = size_of(component_type(array.type));
  array.contents = Blob::generate(size, [&](std::uint64_t offset, MutableByteSpan page) {
    if (reordered) {
      reordered->read_next(page);
    } else {
      file.read_at(header.data_offset + offset, page);
    }
    if (header.descr.starts_with('>')) {
      for (std::size_t i = 0; i < page.size(); i += word) {
        std::ranges::reverse(page.subspan(i, word));
      }
    }
  });
  return array;
}

ElementType npy_type_for(ElementType type) {
  if (numpy_has_type(type)) {
    return type;
  }
  return size_of(type) == 1 ? ElementType::U8 : ElementType::U16;
}

std::string npy_description(ElementType type) {
  return fmt::format("'{}{}'", size_of(type) == 1 ? '|' : '<',
                     std::ranges::find(npy_type_codes, type, &NpyTypeCode::type)->code);
}

std::string npy_header(std::string_view description, const std::vector<std::uint64_t>& shape,
                       bool is_column_major) {
  std::string extents;
  for (const std::uint64_t extent : shape) {
    extents += fmt::format("{},", extent);
  }
  std::string text = fmt::format("{{'descr': {}, 'fortran_order': {}, 'shape': ({}), }}",
                                 description, is_column_major ? "True" : "False", extents);
  // Padded so that the data is aligned as in NumPy's own files.
  std::string start = std::string(npy_magic) + std::string("\1\0\0\0", 4);
  text.resize(align_up(start.size() + text.size() + 1, 64) - start.size() - 1, ' ');
  store(std::as_writable_bytes(std::span(start)), start.size() - 2,
        static_cast<std::uint16_t>(text.size() + 1));
  return start + text + '\n';
}

void write_npy(const File& file, ElementType type, const Blob& contents) {
  type = contents.size() % size_of(type) != 0 ? ElementType::U8 : npy_type_for(type);
  file.write(bytes_of(npy_header(npy_description(type), {contents.size() / size_of(type)})));
  for (std::uint64_t page = 0; page < contents.page_count(); ++page) {
    file.write(contents.read_page(page));
  }
}

}  // namespace ptxstep
