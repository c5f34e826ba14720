#include "base/error.hpp"
#include "base/text.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {
namespace {

template <typename Enum, std::size_t Count>
Enum texture_setting_from(const Json& json, const EnumNames<Enum, Count>& names) {
  const std::string name = json.get<std::string>();
  if (const auto value = names.parse(name)) {
    return *value;
  }
  throw InputError("a texture has the unknown setting '{}'", excerpt(name));
}

/// As bits, since JSON has no NaN or infinity.
std::uint32_t bits_of_setting(float value) { return std::bit_cast<std::uint32_t>(value); }
float float_setting_from(const Json& json) { return std::bit_cast<float>(u32_from(json)); }

Json sampler_json(const Sampler& sampler) {
  Json json{{"filter", filter_names.name(sampler.filter)},
            {"level_filter", filter_names.name(sampler.level_filter)},
            {"normalized_coordinates", sampler.has_normalized_coordinates},
            {"normalized_integers", sampler.normalizes_integers},
            {"level_bias", bits_of_setting(sampler.level_bias)},
            {"min_level", bits_of_setting(sampler.min_level)},
            {"max_level", bits_of_setting(sampler.max_level)}};
  for (const AddressMode mode : sampler.address) {
    json["address"].push_back(address_mode_names.name(mode));
  }
  for (const float channel : sampler.border) {
    json["border"].push_back(bits_of_setting(channel));
  }
  return json;
}

Sampler sampler_from(const Json& json) {
  Sampler sampler{.filter = texture_setting_from(json.at("filter"), filter_names),
                  .level_filter = texture_setting_from(json.at("level_filter"), filter_names),
                  .has_normalized_coordinates = json.at("normalized_coordinates"),
                  .normalizes_integers = json.at("normalized_integers"),
                  .level_bias = float_setting_from(json.at("level_bias")),
                  .min_level = float_setting_from(json.at("min_level")),
                  .max_level = float_setting_from(json.at("max_level"))};
  for (std::size_t i = 0; i < sampler.address.size(); ++i) {
    sampler.address[i] = texture_setting_from(json.at("address").at(i), address_mode_names);
  }
  for (std::size_t i = 0; i < sampler.border.size(); ++i) {
    sampler.border[i] = float_setting_from(json.at("border").at(i));
  }
  return sampler;
}

}  // namespace

void to_json(Json& json, const Texture& texture) {
  json = {{"handle", DeviceAddress{texture.handle}},
          {"layout", texture_layout_names.name(texture.layout)},
          {"address", texture.address},
          {"element_type", to_string(texture.type)},
          {"channels", texture.channels},
          {"size", {texture.width, texture.height, texture.depth}},
          {"layers", texture.layers},
          {"levels", texture.levels},
          {"cubemap", texture.is_cubemap},
          {"pitch", texture.pitch}};
  if (!texture.is_surface) {
    json["sampler"] = sampler_json(texture.sampler);
  }
  set_if_present(json, "parameter_offset", texture.parameter_offset);
}

void from_json(const Json& json, Texture& texture) {
  texture = {.handle = json.at("handle").get<DeviceAddress>().value,
             .is_surface = !json.contains("sampler"),
             .layout = texture_setting_from(json.at("layout"), texture_layout_names),
             .address = json.at("address").get<DeviceAddress>(),
             .type = element_type_from(json.at("element_type")),
             .channels = u32_from(json.at("channels")),
             .width = u32_from(json.at("size").at(0)),
             .height = u32_from(json.at("size").at(1)),
             .depth = u32_from(json.at("size").at(2)),
             .layers = u32_from(json.at("layers")),
             .levels = u32_from(json.at("levels")),
             .is_cubemap = json.at("cubemap"),
             .pitch = unsigned_from(json.at("pitch"))};
  if (!texture.is_surface) {
    texture.sampler = sampler_from(json.at("sampler"));
  }
  get_if_present(json, "parameter_offset", texture.parameter_offset);
  if (const auto problem = texture.problem()) {
    throw InputError("a texture is impossible: {}", *problem);
  }
}

}  // namespace ptxstep
