#include "harness/spec/buffers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/random.hpp"
#include "harness/spec/buffer_files.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t max_total_buffer_bytes = 1024 * gib;
constexpr std::size_t max_buffer_name_bytes = 128;

/// Room for an element of any type.
using AnyElement = std::array<std::byte, 16>;

void check_buffer_name(const std::string& name, const JsonNode& definition) {
  if (name.empty() || name.size() > max_buffer_name_bytes || name.starts_with('.') ||
      name.find_first_of("/\\\n\t") != std::string::npos || contains(printable(name), "\\x")) {
    definition.fail(fmt::format(
        "a buffer's name is also a file name: 1 to {} bytes, with no slash, control character "
        "or leading dot",
        max_buffer_name_bytes));
  }
}

void check_total_buffer_size(std::uint64_t size, const JsonNode& definition) {
  if (size > max_total_buffer_bytes) {
    definition.fail(fmt::format("together the buffers are larger than the limit of {}",
                                format_size(max_total_buffer_bytes)));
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
  if (count > max_array_bytes / size_of(type)) {
    node.fail(fmt::format("{} elements of {} are more than the limit of {}", count, to_string(type),
                          format_size(max_array_bytes)));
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
  // Bounds must fit the type, but floating-point bounds are used as written, not rounded to it.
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
  const AnyElement minimum = read_bound("min", "0");
  const AnyElement maximum =
      read_bound("max", std::to_string(is_integer(type) ? greatest_integer(type) : 1));
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) {
      node.fail(fmt::format("the range from min {} to max {} {}",
                            format_element(bound_type, minimum),
                            format_element(bound_type, maximum), otherwise));
    }
  };

  if (is_integer(type)) {
    const std::uint64_t low = decode_integer(type, minimum);
    const std::uint64_t high = decode_integer(type, maximum);
    require(class_of(type) == ElementClass::Signed
                ? static_cast<std::int64_t>(low) <= static_cast<std::int64_t>(high)
                : low <= high,
            "is empty");
    return random_integers(type, count, seed, low, high);
  }
  const auto low = load<double>(minimum);
  const auto high = load<double>(maximum);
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

/// Makes random, filled or poisoned contents, whose length only "count" gives.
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

BufferContents read_buffer_contents(const std::string& name, const JsonNode& definition,
                                    const fs::path& folder) {
  if (definition.find("file")) {
    const JsonNode* type_node = definition.find("type");
    const JsonNode* count = definition.find("count");
    const auto type = type_node ? std::optional(read_buffer_type(*type_node)) : std::nullopt;
    return read_buffer_file(
        name, definition, folder, type,
        count ? std::optional(read_buffer_count(*count, type.value_or(ElementType::U8)))
              : std::nullopt);
  }
  refuse_table_keys(definition);
  if (const JsonNode* values = definition.find("values")) {
    return {read_listed_values(*values, read_buffer_type(definition.at("type")))};
  }
  return {make_counted_contents(definition, name)};
}

/// Returns the buffer, followed by its index buffers if it is a sparse matrix.
std::vector<BufferSpec> read_buffer_specs(const std::string& name, const JsonNode& definition,
                                          const fs::path& folder) {
  static const std::vector<std::string> keys = [] {
    std::vector<std::string> all{"type", "count", "file", "values", "fill", "random", "view"};
    all.insert(all.end(), table_keys().begin(), table_keys().end());
    return all;
  }();
  definition.allow_keys(keys);
  const bool has_contents = find_buffer_contents(definition) != nullptr;
  const BufferContents contents = read_buffer_contents(name, definition, folder);
  const Array& array = contents.array;
  const std::uint64_t held = array.contents.size() / size_of(array.type);
  if (const JsonNode* count = definition.find("count");
      count && read_buffer_count(*count, array.type) != held) {
    count->fail(fmt::format("the count is {}, but the contents have {}", excerpt(count->text),
                            counted(held, "element")));
  }

  const JsonNode* view = definition.find("view");
  std::vector<BufferSpec> buffers{
      {.name = name,
       .place = definition.place(),
       .type = array.type,
       .contents = array.contents,
       .poisoned = !has_contents,
       .view = contents.view,
       .type_is_from_file = view == nullptr && definition.find("type") == nullptr}};
  if (view && contents.view.empty()) {
    buffers[0].view = view->as_string();
  } else if (!view && array.shape.size() == 2 && array.shape[0] > 1 && array.shape[1] > 1) {
    buffers[0].view =
        fmt::format("{}[{}x{}]", to_string(array.type), array.shape[0], array.shape[1]);
  }
  for (const auto& [index_name, indices] : contents.index_buffers) {
    buffers.push_back({.name = index_name,
                       .place = definition.place(),
                       .type = indices.type,
                       .contents = indices.contents});
  }
  return buffers;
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

void BufferSpecs::check_name_is_free(const std::string& name, const JsonNode& definition) const {
  check_buffer_name(name, definition);
  if (const auto other = indices_.find(name); other != indices_.end()) {
    definition.fail(fmt::format("the buffer '{}' is already defined, at {}", name,
                                buffers_[other->second].place));
  }
}

std::size_t BufferSpecs::define(const std::string& name, const JsonNode& definition) {
  check_name_is_free(name, definition);
  for (BufferSpec& buffer : read_buffer_specs(name, definition, folder_)) {
    check_name_is_free(buffer.name, definition);
    total_size_ += buffer.contents.size();
    check_total_buffer_size(total_size_, definition);
    indices_[buffer.name] = buffers_.size();
    buffers_.push_back(std::move(buffer));
  }
  return indices_.at(name);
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
    // The path may have been written on Windows.
    std::ranges::replace(written, '\\', '/');
  }
  fs::path path = folder / written;
  if (!fs::exists(fs::status(path, error))) {
    node.fail(fmt::format("cannot read {}: {}", printable(path.string()), error.message()));
  }
  return path;
}

}  // namespace ptxstep
