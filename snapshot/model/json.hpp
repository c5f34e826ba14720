#pragma once

#include <nlohmann/json.hpp>

#include "snapshot/model/device_info.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// Keys keep the order in which they were set, which makes the output easier to read.
using Json = nlohmann::ordered_json;

/// Text that is not UTF-8 gets replacement characters rather than failing.
std::string dump_json(const Json& json, int indent = -1);

/// A whole number from 0 to `maximum`. Throws InputError for anything else.
std::uint64_t unsigned_from(const Json& json, std::uint64_t maximum = UINT64_MAX);
std::uint32_t u32_from(const Json& json);
ElementType element_type_from(const Json& name);

/// A site's keys stand among those of the finding or operator that has it.
void add_site_keys(Json& json, const OperatorSite& site);
OperatorSite site_from(const Json& json);

// Addresses are strings, because JSON readers commonly keep only 53 bits of a number.
void to_json(Json& json, const DeviceAddress& address);
void from_json(const Json& json, DeviceAddress& address);
void to_json(Json& json, const Dim3& dim);
void from_json(const Json& json, Dim3& dim);
void to_json(Json& json, const LaunchShape& shape);
void from_json(const Json& json, LaunchShape& shape);
void to_json(Json& json, const LaunchOrder& order);
void from_json(const Json& json, LaunchOrder& order);
void to_json(Json& json, const Texture& texture);
void from_json(const Json& json, Texture& texture);
void to_json(Json& json, const OtherPlace& place);
void from_json(const Json& json, OtherPlace& place);
void to_json(Json& json, const Step& step);
void from_json(const Json& json, Step& step);
void to_json(Json& json, const SideOfStep& side);
void from_json(const Json& json, SideOfStep& side);
void to_json(Json& json, const HostLine& place);
void from_json(const Json& json, HostLine& place);
void to_json(Json& json, const TensorElement& element);
void from_json(const Json& json, TensorElement& element);
void to_json(Json& json, const Tensor& tensor);
void from_json(const Json& json, Tensor& tensor);
void to_json(Json& json, const JitArgument& argument);
void from_json(const Json& json, JitArgument& argument);
void to_json(Json& json, const Operator& step);
void from_json(const Json& json, Operator& step);
void to_json(Json& json, const Finding& finding);
void from_json(const Json& json, Finding& finding);
void to_json(Json& json, const DeviceInfo& info);
void from_json(const Json& json, DeviceInfo& info);

/// Sets the key unless the value is empty.
template <typename T>
void set_if_present(Json& json, const char* key, const T& value) {
  if constexpr (requires { value.has_value(); }) {
    if (value) {
      json[key] = *value;
    }
  } else if (!value.empty()) {
    json[key] = value;
  }
}

/// Leaves `value` alone if the key is absent.
template <typename T>
void get_if_present(const Json& json, const char* key, T& value) {
  if (const auto found = json.find(key); found != json.end()) {
    if constexpr (requires { value.has_value(); }) {
      value = found->get<typename T::value_type>();
    } else {
      found->get_to(value);
    }
  }
}

}  // namespace ptxstep
