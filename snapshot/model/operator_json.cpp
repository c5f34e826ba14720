// The JSON forms of operators and tensors, which snapshots, reports and capture all use.

#include "base/enum_names.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

constexpr EnumNames<TensorRole, 4> role_names{{"input", "output", "in-place", "unstated"}};

constexpr std::size_t max_tensor_rank = 64;

std::vector<std::uint64_t> shape_from(const Json& json) {
  if (!json.is_array() || json.size() > max_tensor_rank) {
    throw InputError("a tensor's shape is not a list of at most {} numbers", max_tensor_rank);
  }
  std::vector<std::uint64_t> shape;
  for (const Json& length : json) {
    shape.push_back(unsigned_from(length));
  }
  return shape;
}

/// Whether the count of elements and every address can be worked out with no overflow.
bool is_possible(const Tensor& tensor) {
  constexpr double limit = 0x1p57;
  double count = 1;
  double below = 0;
  double above = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    const auto length = static_cast<double>(std::max<std::uint64_t>(tensor.shape[i], 1));
    count *= length;
    const double reach = (length - 1) * static_cast<double>(tensor.strides[i]);
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const auto size = static_cast<double>(size_of(tensor.type));
  const auto address = static_cast<double>(tensor.address.value);
  return count < limit && below * size <= address && address + above * size < limit;
}

}  // namespace

std::string_view to_string(TensorRole role) { return role_names.name(role); }

ElementType element_type_from(const Json& name) {
  const auto type = parse_element_type(name.get<std::string>());
  if (!type) {
    throw InputError("{} is not an element type", dump_json(name));
  }
  return *type;
}

void to_json(Json& json, const HostLine& place) {
  json = {{"file", place.file}, {"line", place.line}, {"function", place.function}};
  set_if_present(json, "text", place.text);
}

void from_json(const Json& json, HostLine& place) {
  place = {json.at("file"), u32_from(json.at("line")), json.at("function")};
  get_if_present(json, "text", place.text);
}

void add_site_keys(Json& json, const OperatorSite& site) {
  set_if_present(json, "operator", site.name);
  set_if_present(json, "module", site.module);
  set_if_present(json, "host", site.host);
  set_if_present(json, "forward", site.forward);
}

OperatorSite site_from(const Json& json) {
  OperatorSite site;
  get_if_present(json, "operator", site.name);
  get_if_present(json, "module", site.module);
  get_if_present(json, "host", site.host);
  get_if_present(json, "forward", site.forward);
  return site;
}

void to_json(Json& json, const TensorElement& element) {
  json = {{"name", element.name}, {"type", to_string(element.type)}, {"shape", element.shape}};
  set_if_present(json, "position", element.position);
}

void from_json(const Json& json, TensorElement& element) {
  element = {json.at("name"), element_type_from(json.at("type")), shape_from(json.at("shape"))};
  get_if_present(json, "position", element.position);
}

void to_json(Json& json, const Tensor& tensor) {
  json = {{"name", tensor.name},
          {"argument", tensor.argument},
          {"role", role_names.name(tensor.role)},
          {"address", tensor.address},
          {"type", to_string(tensor.type)},
          {"shape", tensor.shape},
          {"strides", tensor.strides}};
}

void from_json(const Json& json, Tensor& tensor) {
  tensor = {
      .name = json.at("name"),
      .argument = json.at("argument"),
      .role = role_names.parse(json.at("role").get<std::string>()).value_or(TensorRole::Unstated),
      .address = json.at("address").get<DeviceAddress>(),
      .type = element_type_from(json.at("type")),
      .shape = shape_from(json.at("shape")),
      .strides = json.at("strides").get<std::vector<std::int64_t>>()};
  if (tensor.strides.size() != tensor.shape.size() || !is_possible(tensor)) {
    throw InputError("the tensor '{}' has an impossible shape, strides or address", tensor.name);
  }
}

void to_json(Json& json, const JitArgument& argument) {
  json = {{"name", argument.name}};
  set_if_present(json, "type", argument.type);
  set_if_present(json, "value", argument.value);
}

void from_json(const Json& json, JitArgument& argument) {
  argument = {.name = json.at("name")};
  get_if_present(json, "type", argument.type);
  get_if_present(json, "value", argument.value);
}

void to_json(Json& json, const Operator& step) {
  json = {{"id", step.id}};
  add_site_keys(json, step.site);
  set_if_present(json, "tensors", step.tensors);
  set_if_present(json, "jit_arguments", step.jit_arguments);
}

void from_json(const Json& json, Operator& step) {
  step = {.id = unsigned_from(json.at("id")), .site = site_from(json)};
  get_if_present(json, "tensors", step.tensors);
  get_if_present(json, "jit_arguments", step.jit_arguments);
}

}  // namespace ptxstep
