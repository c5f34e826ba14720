#include "harness/spec/textures.hpp"

#include <fmt/ranges.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

template <typename Enum, std::size_t Count>
Enum read_texture_setting(const JsonNode& node, const EnumNames<Enum, Count>& names) {
  const std::optional<Enum> value = names.parse(to_lower(node.as_string()));
  if (!value) {
    node.fail_expecting(fmt::format("one of {}", fmt::join(names.names, ", ")));
  }
  return *value;
}

/// One value stands for all of `values`, and a list for as many as it has.
template <typename T, std::size_t Count, typename Read>
void read_one_or_each(const JsonNode& node, std::array<T, Count>& values, const Read& read) {
  if (!node.is_array()) {
    values.fill(read(node));
  } else if (node.items().size() > Count) {
    node.fail(fmt::format("this takes at most {} values", Count));
  } else {
    std::ranges::transform(node.items(), values.begin(), read);
  }
}

bool read_texture_flag(const JsonNode& node, std::string_view key) {
  return node.find(key) != nullptr && node.at(key).as_bool();
}

float read_texture_number(const JsonNode& node) {
  float value = 0;
  read_json_element(node, ElementType::F32, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

Sampler read_sampler(const JsonNode& node, const Texture& texture) {
  Sampler sampler{.has_normalized_coordinates = read_texture_flag(node, "normalized_coordinates"),
                  .normalizes_integers = read_texture_flag(node, "normalized_integers"),
                  .max_level = static_cast<float>(texture.level_count() - 1)};
  if (const JsonNode* address = node.find("address")) {
    read_one_or_each(*address, sampler.address, [](const JsonNode& mode) {
      return read_texture_setting(mode, address_mode_names);
    });
  }
  if (const JsonNode* border = node.find("border")) {
    read_one_or_each(*border, sampler.border, read_texture_number);
  }
  for (const auto& [key, value] :
       {std::pair("level_bias", &sampler.level_bias), std::pair("min_level", &sampler.min_level),
        std::pair("max_level", &sampler.max_level)}) {
    if (const JsonNode* given = node.find(key)) {
      *value = read_texture_number(*given);
    }
  }
  if (const JsonNode* filter = node.find("filter")) {
    sampler.filter = read_texture_setting(*filter, filter_names);
  }
  if (const JsonNode* filter = node.find("level_filter")) {
    sampler.level_filter = read_texture_setting(*filter, filter_names);
  }
  if (sampler.normalizes_integers && (!is_integer(texture.type) || size_of(texture.type) == 4)) {
    node.at("normalized_integers").fail("only integers of 8 or 16 bits can be normalized");
  }
  if (sampler.filter == Filter::Linear && is_integer(texture.type) &&
      !sampler.normalizes_integers) {
    node.at("filter").fail(R"(integers can be filtered only with "normalized_integers")");
  }
  return sampler;
}

void read_texture_size(const JsonNode& node, const BufferSpec& buffer, Texture& texture) {
  const auto count = [](const JsonNode& number) {
    return static_cast<std::uint32_t>(number.as_unsigned(1, INT32_MAX));
  };
  const auto read_count = [&](std::string_view key, std::uint32_t& value) {
    value = node.find(key) != nullptr ? count(node.at(key)) : value;
  };
  read_count("channels", texture.channels);
  read_count("layers", texture.layers);
  read_count("levels", texture.levels);
  texture.is_cubemap = read_texture_flag(node, "cubemap");
  const JsonNode* size = texture.is_surface ? &node.at("size") : node.find("size");
  if (size == nullptr) {
    const std::uint64_t texels = buffer.contents.size() / size_of(texture.type) / texture.channels;
    texture.width = static_cast<std::uint32_t>(std::min<std::uint64_t>(texels, INT32_MAX));
    return;
  }
  std::array<std::uint32_t, 3> extents{};
  if (size->is_array()) {
    read_one_or_each(*size, extents, count);
  } else {
    extents[0] = count(*size);
  }
  texture.layout = TextureLayout::Array;
  std::tie(texture.width, texture.height, texture.depth) = std::tuple_cat(extents);
}

}  // namespace

TextureSpec read_texture_spec(const JsonNode& node, const std::string& name, BufferSpecs& buffers) {
  const bool is_surface = is_spelling_of(node.key, "surface");
  std::vector<std::string> keys{"buffer", "size", "channels", "layers", "cubemap"};
  if (!is_surface) {
    keys.insert(keys.end(),
                {"levels", "filter", "level_filter", "level_bias", "min_level", "max_level",
                 "address", "border", "normalized_coordinates", "normalized_integers"});
  }
  node.allow_keys(keys);
  const JsonNode& given = node.at("buffer");
  TextureSpec spec{.buffer = given.is_object() ? buffers.define(name, given) : buffers.find(given)};
  const BufferSpec& buffer = buffers.all()[spec.buffer];
  Texture& texture = spec.texture = {.is_surface = is_surface, .type = buffer.type};
  read_texture_size(node, buffer, texture);
  if (const auto problem = texture.problem()) {
    node.fail(*problem);
  }
  if (texture.size() != buffer.contents.size()) {
    node.fail(fmt::format("its texels take {}, but {} has {}", counted(texture.size(), "byte"),
                          buffer.name, buffer.contents.size()));
  }
  texture.sampler = read_sampler(node, texture);
  return spec;
}

}  // namespace ptxstep
