// A safetensors file has the length of a header, the header as a JSON object, and the tensors'
// elements in C order.

#include "harness/data/safetensors.hpp"

#include <array>

#include "base/text.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_safetensors_header_bytes = 100 * mib;

struct SafetensorsHeader {
  Json tensors;
  std::uint64_t data_offset = 0;
};

SafetensorsHeader read_safetensors_header(const File& file) {
  std::array<std::byte, sizeof(std::uint64_t)> start{};
  const bool has_length = file.read(start) == start.size();
  const auto length = load<std::uint64_t>(start);
  Json tensors;
  if (has_length && length <= max_safetensors_header_bytes &&
      fits_within(start.size(), length, file.size())) {
    Bytes text(length);
    file.read_at(start.size(), text);
    // Deeper values belong to no tensor, and would be copied by recursion.
    const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth <= 3; };
    tensors = Json::parse(text_of(text), is_shallow, false);
  }
  if (!tensors.is_object()) {
    throw InputError("{}: it does not start as a safetensors file does", file.path().string());
  }
  tensors.erase("__metadata__");
  return {std::move(tensors), start.size() + length};
}

std::vector<std::string> keys_in(const SafetensorsHeader& header) {
  std::vector<std::string> keys;
  for (const auto& entry : header.tensors.items()) {
    keys.push_back(entry.key());
  }
  return keys;
}

ElementType safetensors_type(const std::string& name) {
  const std::string plain = name == "BOOL" ? "u8" : without(name, "F8_");
  if (const auto type = parse_element_type(plain)) {
    return *type;
  }
  throw InputError("its elements ({}) are not of a type that ptxstep knows", excerpt(name));
}

/// Returns the array with zeros for its contents, and where in the file those lie.
std::pair<Array, std::uint64_t> locate_safetensor(const File& file, const std::string& key) {
  const SafetensorsHeader header = read_safetensors_header(file);
  const std::string name = file.path().string();
  if (!header.tensors.contains(key)) {
    throw InputError("{0}: it has no tensor '{1}'; choose one of {2} with NAME={0}:KEY", name, key,
                     join_at_most(keys_in(header), ", ", 20));
  }
  try {
    const Json& entry = header.tensors.at(key);
    Array array{.type = safetensors_type(entry.at("dtype"))};
    std::uint64_t size = size_of(array.type);
    for (const Json& length : entry.at("shape")) {
      array.shape.push_back(unsigned_from(length));
      if (__builtin_mul_overflow(size, array.shape.back(), &size) || size > max_array_bytes) {
        throw InputError("it is larger than the limit of {}", format_size(max_array_bytes));
      }
    }
    const std::uint64_t begin = unsigned_from(entry.at("data_offsets").at(0));
    if (unsigned_from(entry.at("data_offsets").at(1)) - begin != size ||
        !fits_within(begin, size, file.size() - header.data_offset)) {
      throw InputError("its shape needs {}, which the file does not hold for it",
                       counted(size, "byte"));
    }
    array.contents = Blob(size);
    return {std::move(array), header.data_offset + begin};
  } catch (const InputError& error) {
    throw InputError("{}: the tensor '{}': {}", name, key, error.what());
  } catch (const Json::exception&) {
    throw InputError("{}: the header's entry for the tensor '{}' is damaged", name, key);
  }
}

}  // namespace

bool is_safetensors(const fs::path& path) {
  return to_lower(path.extension().string()) == ".safetensors";
}

std::vector<std::string> safetensors_keys(const fs::path& path) {
  return keys_in(read_safetensors_header(File::open_for_reading(path)));
}

Array describe_safetensor(const fs::path& path, const std::string& key) {
  return locate_safetensor(File::open_for_reading(path), key).first;
}

Array read_safetensor(const fs::path& path, const std::string& key) {
  const File file = File::open_for_reading(path);
  auto [array, start] = locate_safetensor(file, key);
  array.contents = Blob::generate(array.contents.size(),
                                  [&, first = start](std::uint64_t offset, MutableByteSpan page) {
                                    file.read_at(first + offset, page);
                                  });
  return array;
}

}  // namespace ptxstep
