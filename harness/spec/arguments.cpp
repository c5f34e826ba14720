#include "harness/spec/arguments.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "base/text.hpp"
#include "harness/spec/textures.hpp"

namespace ptxstep {
namespace {

/// What CUDA allows for all of a kernel's parameters together.
constexpr std::size_t max_argument_bytes = 32764;

/// A scalar, pointer, array or struct, laid out from offset 0.
struct LaidOutValue {
  Bytes bytes;
  std::size_t alignment = 1;
  bool is_aggregate = false;
  std::vector<Field> fields;
  std::vector<PointerSpec> pointers;
  std::vector<TextureSpec> textures;
};

/// Adds a member at the next offset that suits it. `label` is its name, or its index in brackets.
void append_laid_out_member(LaidOutValue& whole, const LaidOutValue& member, std::string_view label,
                            const JsonNode& node) {
  const auto offset = static_cast<std::uint32_t>(align_up(whole.bytes.size(), member.alignment));
  if (offset + member.bytes.size() > max_argument_bytes) {
    node.fail(
        fmt::format("the argument grows beyond CUDA's limit of {} bytes", max_argument_bytes));
  }
  whole.bytes.resize(offset);
  whole.bytes.insert(whole.bytes.end(), member.bytes.begin(), member.bytes.end());
  whole.alignment = std::max(whole.alignment, member.alignment);
  for (Field field : member.fields) {
    const bool dotted = !label.empty() && !field.name.empty() && !field.name.starts_with('[');
    field.name = fmt::format("{}{}{}", label, dotted ? "." : "", field.name);
    field.offset += offset;
    whole.fields.push_back(std::move(field));
  }
  for (PointerSpec pointer : member.pointers) {
    pointer.position += offset;
    whole.pointers.push_back(pointer);
  }
  for (TextureSpec texture : member.textures) {
    texture.position += offset;
    whole.textures.push_back(texture);
  }
}

LaidOutValue lay_out_scalar(const JsonNode& node, ElementType type) {
  LaidOutValue value{
      .bytes = Bytes(size_of(type)), .alignment = alignment_of(type), .fields = {{.type = type}}};
  read_json_element(node, type, value.bytes);
  return value;
}

/// `lay_out_item(node)` gives each element.
template <typename LayOutItem>
LaidOutValue lay_out_array(const JsonNode& node, const LayOutItem& lay_out_item) {
  if (node.items().empty()) {
    node.fail("an array needs at least one element");
  }
  LaidOutValue array{.is_aggregate = true};
  for (std::size_t i = 0; i < node.children.size(); ++i) {
    const JsonNode& item = node.children[i];
    const LaidOutValue element = lay_out_item(item);
    if (i != 0 && element.bytes.size() * i != array.bytes.size()) {
      item.fail(fmt::format("this element has {}, but the first has {}",
                            counted(element.bytes.size(), "byte"), array.bytes.size() / i));
    }
    append_laid_out_member(array, element, fmt::format("[{}]", i), item);
  }
  return array;
}

LaidOutValue lay_out_numbers(const JsonNode& node, ElementType type) {
  if (!is_element_list(node, type)) {
    return lay_out_scalar(node, type);
  }
  return lay_out_array(node, [&](const JsonNode& item) { return lay_out_numbers(item, type); });
}

std::string argument_name_of(const JsonNode& node) {
  if (!node.is_object()) {
    node.fail_expecting(R"(an argument such as {"i32": 100} or {"buffer": "x"})");
  }
  const JsonNode* name = node.find("name");
  return name ? name->as_string() : "";
}

/// The one member of an argument that says what it is.
const JsonNode& find_argument_value(const JsonNode& node) {
  static const std::vector<std::string> kinds{"buffer", "struct", "array", "texture", "surface"};
  std::vector<std::string> keys{"name", "offset", "align"};
  const JsonNode* value = nullptr;
  bool has_unknown_key = false;
  for (const JsonNode& member : node.members()) {
    const auto spelt = [&](const std::string& key) { return is_spelling_of(member.key, key); };
    if (std::ranges::any_of(kinds, spelt) || parse_element_type(member.key)) {
      if (value) {
        member.fail(fmt::format(R"("{}" and "{}" both give the value; keep one)",
                                excerpt(value->key), excerpt(member.key)));
      }
      value = &member;
    } else {
      has_unknown_key |= std::ranges::none_of(keys, spelt);
    }
  }
  if (has_unknown_key) {
    keys.insert(keys.end(), kinds.begin(), kinds.end());
    std::ranges::copy(usual_type_names(), std::back_inserter(keys));
    if (value && std::ranges::count(keys, value->key) == 0) {
      keys.emplace_back(value->key);
    }
    node.allow_keys(keys);
  }
  if (!value) {
    node.fail(R"(it has no value: give "buffer", "struct", "array" or a type such as "i32")");
  }
  return *value;
}

class ArgumentLayout {
 public:
  ArgumentLayout(std::size_t position, BufferSpecs& buffers)
      : position_(position), buffers_(buffers) {}

  /// If the value defines a buffer, the buffer is called `name`.
  LaidOutValue lay_out(const JsonNode& node, const std::string& name) {
    const JsonNode& given = find_argument_value(node);
    const JsonNode* offset = node.find("offset");
    const bool is_pointer = is_spelling_of(given.key, "buffer");
    if (offset && (!is_pointer || given.is_null())) {
      offset->fail("only a pointer into a buffer has an offset");
    }

    LaidOutValue value;
    if (is_pointer) {
      value = lay_out_pointer(given, offset, name);
    } else if (is_spelling_of(given.key, "texture") || is_spelling_of(given.key, "surface")) {
      value = {.bytes = Bytes(8), .alignment = 8, .fields = {Field()}};
      value.textures = {
          read_texture_spec(given, name.empty() ? unused_buffer_name() : name, buffers_)};
    } else if (is_spelling_of(given.key, "struct")) {
      value = lay_out_struct(given);
    } else if (is_spelling_of(given.key, "array")) {
      value = lay_out_array(
          given, [&](const JsonNode& item) { return lay_out(item, argument_name_of(item)); });
    } else {
      value = lay_out_numbers(given, *parse_element_type(given.key));
    }

    if (const JsonNode* align = node.find("align")) {
      value.alignment = align->as_unsigned(value.alignment, 4096);
      if (!std::has_single_bit(value.alignment)) {
        align->fail_expecting("a power of two");
      }
    }
    if (is_spelling_of(given.key, "struct")) {
      // Even an empty struct takes a byte.
      value.bytes.resize(align_up(std::max<std::size_t>(value.bytes.size(), 1), value.alignment));
    }
    return value;
  }

 private:
  std::string unused_buffer_name() const {
    std::string name = fmt::format("arg{}", position_);
    // A suffix that grows with the number of buffers is nearly always free at the first try.
    for (std::size_t suffix = buffers_.all().size(); buffers_.has(name); ++suffix) {
      name = fmt::format("arg{}_{}", position_, suffix);
    }
    return name;
  }

  LaidOutValue lay_out_pointer(const JsonNode& node, const JsonNode* offset,
                               const std::string& name) {
    LaidOutValue value{.bytes = Bytes(8), .alignment = 8, .fields = {{.is_pointer = true}}};
    if (node.is_null()) {
      return value;
    }
    PointerSpec pointer;
    pointer.buffer = node.is_object()
                         ? buffers_.define(name.empty() ? unused_buffer_name() : name, node)
                         : buffers_.find(node);
    if (offset) {
      const BufferSpec& buffer = buffers_.all()[pointer.buffer];
      const std::size_t size = size_of(buffer.type);
      pointer.byte_offset = offset->as_unsigned(0, buffer.contents.size() / size) * size;
    }
    pointer.type_is_from_file = buffers_.all()[pointer.buffer].type_is_from_file;
    value.pointers.push_back(pointer);
    return value;
  }

  /// The members come as a list, or as an object whose keys name them.
  LaidOutValue lay_out_struct(const JsonNode& node) {
    LaidOutValue whole{.is_aggregate = true};
    std::set<std::string> names;
    for (const JsonNode& member : node.is_object() ? node.members() : node.items()) {
      std::string name = argument_name_of(member);
      if (name.empty()) {
        name = member.key;
      }
      if (!name.empty() && !names.insert(name).second) {
        member.fail(fmt::format("the struct already has a field named '{}'", excerpt(name)));
      }
      append_laid_out_member(whole, lay_out(member, name), name, member);
    }
    return whole;
  }

  std::size_t position_;
  BufferSpecs& buffers_;
};

}  // namespace

ArgumentSpec read_argument_spec(const JsonNode& node, std::size_t position, BufferSpecs& buffers) {
  const std::string name = argument_name_of(node);
  LaidOutValue value = ArgumentLayout(position, buffers).lay_out(node, name);
  return {.name = name,
          .place = node.place(),
          .is_struct = value.is_aggregate,
          .bytes = std::move(value.bytes),
          .fields = std::move(value.fields),
          .pointers = std::move(value.pointers),
          .textures = std::move(value.textures)};
}

}  // namespace ptxstep
