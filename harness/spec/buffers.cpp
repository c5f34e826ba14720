#include "harness/spec/buffers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/npy.hpp"
#include "harness/data/random.hpp"
#include "harness/data/table.hpp"
#include "harness/data/text_file.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t most_total_buffer_bytes = 1024 * gib;
constexpr std::size_t most_buffer_name_bytes = 128;

/// Room for an element of any type.
using AnyElement = std::array<std::byte, 16>;

void check_buffer_name(const std::string& name, const JsonNode& definition) {
  if (name.empty() || name.size() > most_buffer_name_bytes || name.starts_with('.') ||
      name.find_first_of("/\\\n\t") != std::string::npos || contains(printable(name), "\\x")) {
    definition.fail(fmt::format(
        "a buffer's name is also a file name: 1 to {} bytes, with no slash, control character "
        "or leading dot",
        most_buffer_name_bytes));
  }
}

void check_total_buffer_size(std::uint64_t size, const JsonNode& definition) {
  if (size > most_total_buffer_bytes) {
    definition.fail(fmt::format("together the buffers are larger than the limit of {}",
                                format_size(most_total_buffer_bytes)));
  }
}

ElementType read_buffer_type(const JsonNode& node) {
  if (const auto type = parse_element_type(node.as_string())) {
    return *type;
  }
  const std::string hint = did_you_mean(node.text, usual_type_names());
  node.fail(
      fmt::format("unknown type '{}'{}", excerpt(node.text),
                  hint.empty() ? "; the types are " + join(element_type_names(), ", ") : hint));
}

std::uint64_t read_buffer_count(const JsonNode& node, ElementType type) {
  const std::uint64_t count = node.as_unsigned(0, std::numeric_limits<std::uint64_t>::max());
  if (count > most_array_bytes / size_of(type)) {
    node.fail(fmt::format("{} elements of {} are more than the limit of {}", count, to_string(type),
                          format_size(most_array_bytes)));
  }
  return count;
}

/// The one key that gives a buffer its contents, or null.
const JsonNode* find_buffer_contents(const JsonNode& definition) {
  const JsonNode* found = nullptr;
  for (const std::string_view key : {"file", "values", "fill", "random"}) {
    const JsonNode* node = definition.find(key);
    if (node && found) {
      node->fail(fmt::format(R"("{}" and "{}" both give the contents; keep one)",
                             excerpt(found->key), excerpt(node->key)));
    }
    found = node ? node : found;
  }
  return found;
}

Blob read_random_contents(const JsonNode& node, const std::string& name, ElementType type,
                          std::uint64_t count) {
  const bool bare = node.kind == JsonNode::Kind::Bool && node.as_bool();
  if (!bare) {
    node.allow_keys({"seed", "min", "max"});
  }
  const JsonNode* seed_node = bare ? nullptr : node.find("seed");
  const std::uint64_t seed =
      seed_node ? seed_node->as_unsigned(0, std::numeric_limits<std::uint64_t>::max())
                : seed_from_name(name);
  // Bounds must fit the type, but real ones are used as written, before any rounding to it.
  const ElementType bound_type = is_integer(type) ? type : ElementType::F64;
  const auto read_bound = [&](std::string_view key, const std::string& otherwise) {
    AnyElement bound{};
    parse_element(bound_type, otherwise, bound);
    if (const JsonNode* given = bare ? nullptr : node.find(key)) {
      read_json_element(*given, component_type(type), bound);
      read_json_element(*given, bound_type, bound);
    }
    return bound;
  };
  const AnyElement least = read_bound("min", "0");
  const AnyElement most =
      read_bound("max", std::to_string(is_integer(type) ? greatest_integer(type) : 1));
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) {
      node.fail(fmt::format("the range from min {} to max {} {}", format_element(bound_type, least),
                            format_element(bound_type, most), otherwise));
    }
  };

  if (is_integer(type)) {
    const std::uint64_t low = decode_integer(type, least);
    const std::uint64_t high = decode_integer(type, most);
    require(class_of(type) == ElementClass::Signed
                ? static_cast<std::int64_t>(low) <= static_cast<std::int64_t>(high)
                : low <= high,
            "is empty");
    return random_integers(type, count, seed, low, high);
  }
  const auto low = load<double>(least);
  const auto high = load<double>(most);
  require(std::isfinite(high - low), "is not finite");
  require(low <= high, "is empty");
  return random_reals(type, count, seed, low, high);
}

/// A list of elements, or of rows of them.
Array read_listed_values(const JsonNode& node, ElementType type) {
  const auto& items = node.items();
  const bool has_rows = !items.empty() && is_element_list(items[0], type);
  ArrayBuilder builder(type);
  for (const JsonNode& item : items) {
    if (!has_rows) {
      read_json_element(item, type, builder.append());
      continue;
    }
    if (item.items().size() != items[0].children.size()) {
      item.fail_expecting(fmt::format("a row of {}, like the first", items[0].children.size()));
    }
    for (const JsonNode& element : item.children) {
      read_json_element(element, type, builder.append());
    }
  }
  Array array = builder.finish();
  if (has_rows) {
    array.shape = {items.size(), items[0].children.size()};
  }
  return array;
}

TableOptions read_table_options(const JsonNode& definition) {
  const auto read_mark = [&](std::string_view key, std::string_view marks,
                             std::string_view described) -> std::optional<char> {
    const JsonNode* node = definition.find(key);
    if (!node) {
      return std::nullopt;
    }
    if (node->as_string().size() != 1 || !contains(marks, node->text)) {
      node->fail_expecting(described);
    }
    return node->text[0];
  };
  const JsonNode* skip_rows = definition.find("skip_rows");
  return {.delimiter = read_mark("delimiter", ",;\t| ", R"(",", ";", "\t", "|" or " ")"),
          .decimal = read_mark("decimal", ".,", R"("." or ",")"),
          .skip_rows = skip_rows ? skip_rows->as_unsigned(0, most_table_bytes) : 0,
          .allow_ragged_rows = definition.find("count") != nullptr};
}

bool names_a_table(const JsonNode& file) {
  const std::string extension = to_lower(fs::path(file.text).extension().string());
  return extension == ".csv" || extension == ".tsv" || extension == ".txt";
}

Array read_buffer_file(const JsonNode& definition, const JsonNode& file, const fs::path& folder) {
  const fs::path path = read_json_path(file, folder);
  if (!fs::is_regular_file(path)) {
    file.fail(fmt::format("{} is not a regular file", printable(path.string())));
  }
  const JsonNode* type_node = definition.find("type");
  const auto type = type_node ? std::optional(read_buffer_type(*type_node)) : std::nullopt;
  const TableOptions options = read_table_options(definition);
  try {
    const std::string extension = to_lower(path.extension().string());
    if (extension == ".npy" || extension == ".npz" || has_npy_magic(path)) {
      return read_npy(path, type);
    }
    if (!type) {
      throw InputError("{}: only a .npy file knows its element type; give the type too",
                       path.string());
    }
    Array array = names_a_table(file) ? parse_table(read_text_file(path, most_table_bytes),
                                                    path.string(), *type, options)
                                      : read_raw_array(path, *type);
    if (array.contents.size() == 0 && !definition.find("count")) {
      throw InputError("{}: it is empty; if that is meant, give \"count\": 0", path.string());
    }
    return array;
  } catch (const InputError& error) {
    file.fail(error.what());
  }
}

/// Contents that have no length of their own.
Array make_counted_contents(const JsonNode& definition, const std::string& name) {
  const ElementType type = read_buffer_type(definition.at("type"));
  const std::uint64_t count = read_buffer_count(definition.at("count"), type);
  Array array{.type = type, .shape = {count}};
  if (const JsonNode* random = definition.find("random")) {
    array.contents = read_random_contents(*random, name, type, count);
    return array;
  }
  Bytes element(size_of(type), poison_byte);
  if (const JsonNode* fill = definition.find("fill")) {
    read_json_element(*fill, type, element);
  }
  array.contents = repeat_element(element, count);
  return array;
}

BufferSpec read_buffer_spec(const std::string& name, const JsonNode& definition,
                            const fs::path& folder) {
  definition.allow_keys({"type", "count", "file", "values", "fill", "random", "view", "delimiter",
                         "decimal", "skip_rows"});
  const bool has_contents = find_buffer_contents(definition) != nullptr;
  const JsonNode* file = definition.find("file");
  for (const std::string_view key : {"delimiter", "decimal", "skip_rows"}) {
    if (const JsonNode* node = definition.find(key); node && !(file && names_a_table(*file))) {
      node->fail("this applies only to a .csv, .tsv or .txt file");
    }
  }

  Array array;
  if (file) {
    array = read_buffer_file(definition, *file, folder);
  } else if (const JsonNode* values = definition.find("values")) {
    array = read_listed_values(*values, read_buffer_type(definition.at("type")));
  } else {
    array = make_counted_contents(definition, name);
  }
  const std::uint64_t held = array.contents.size() / size_of(array.type);
  if (const JsonNode* count = definition.find("count");
      count && read_buffer_count(*count, array.type) != held) {
    count->fail(fmt::format("the count is {}, but the contents have {}", excerpt(count->text),
                            counted(held, "element")));
  }

  BufferSpec buffer{.name = name,
                    .place = definition.place(),
                    .type = array.type,
                    .contents = array.contents,
                    .poisoned = !has_contents,
                    .warning = array.warning};
  if (const JsonNode* view = definition.find("view")) {
    buffer.view = view->as_string();
  } else if (array.shape.size() == 2 && array.shape[0] > 1 && array.shape[1] > 1) {
    buffer.view = fmt::format("{}[{}x{}]", to_string(array.type), array.shape[0], array.shape[1]);
  }
  return buffer;
}

}  // namespace

void BufferSpecs::define_all(const JsonNode& definitions) {
  // Making the contents takes time, so sizes that are stated are added up first.
  std::uint64_t stated_size = 0;
  for (const JsonNode& definition : definitions.members()) {
    const JsonNode* type = definition.find("type");
    const JsonNode* count = definition.find("count");
    if (type && count) {
      const ElementType element = read_buffer_type(*type);
      stated_size += read_buffer_count(*count, element) * size_of(element);
      check_total_buffer_size(stated_size, definition);
    }
  }
  for (const JsonNode& definition : definitions.children) {
    define(std::string(definition.key), definition);
  }
}

std::size_t BufferSpecs::define(const std::string& name, const JsonNode& definition) {
  check_buffer_name(name, definition);
  if (const auto other = indices_.find(name); other != indices_.end()) {
    definition.fail(fmt::format("the buffer '{}' is already defined, at {}", name,
                                buffers_[other->second].place));
  }
  buffers_.push_back(read_buffer_spec(name, definition, folder_));
  total_size_ += buffers_.back().contents.size();
  check_total_buffer_size(total_size_, definition);
  return indices_[name] = buffers_.size() - 1;
}

std::size_t BufferSpecs::find(const JsonNode& reference) const {
  if (const auto found = indices_.find(reference.as_string()); found != indices_.end()) {
    return found->second;
  }
  std::vector<std::string> names;
  std::ranges::transform(buffers_, std::back_inserter(names), &BufferSpec::name);
  reference.fail(fmt::format("there is no buffer named '{}'{}", excerpt(reference.text),
                             did_you_mean(reference.text, names)));
}

std::vector<std::string> usual_type_names() {
  std::vector<std::string> names = element_type_names();
  names.insert(names.end(), {"float", "double", "half", "int", "float16", "bfloat16", "float32",
                             "float64", "int32", "int64", "uint8", "uint32", "uint64"});
  return names;
}

bool is_element_list(const JsonNode& node, ElementType type) {
  const bool is_complex_pair =
      class_of(type) == ElementClass::Complex && node.children.size() == 2 &&
      std::ranges::none_of(node.children, [](const JsonNode& part) {
        return part.is_array() || part.text.ends_with('i') || part.text.ends_with('j');
      });
  return node.is_array() && !is_complex_pair;
}

void read_json_element(const JsonNode& node, ElementType type, MutableByteSpan out) {
  if (node.is_array() && !is_element_list(node, type)) {
    const ElementType part = component_type(type);
    read_json_element(node.children[0], part, out);
    read_json_element(node.children[1], part, out.subspan(size_of(part)));
    return;
  }
  if (!node.is_scalar()) {
    node.fail_expecting(fmt::format("a value of {}", to_string(type)));
  }
  try {
    parse_element(type, node.text, out);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
}

fs::path read_json_path(const JsonNode& node, const fs::path& folder) {
  std::string written = node.as_string();
  if (written.empty()) {
    node.fail_expecting("the path of a file");
  }
  std::error_code error;
  if (!fs::exists(folder / written, error)) {
    // It may have been written on Windows.
    std::ranges::replace(written, '\\', '/');
  }
  fs::path path = folder / written;
  if (!fs::exists(fs::status(path, error))) {
    node.fail(fmt::format("cannot read {}: {}", printable(path.string()), error.message()));
  }
  return path;
}

}  // namespace ptxstep
