#include "snapshot/model/json.hpp"

#include "base/escape.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

template <typename Place, typename Visit>
void for_each_coordinate(Place& place, const Visit& visit) {
  visit("file", place.file);
  visit("line", place.line);
  visit("ptx_line", place.ptx_line);
  visit("pc", place.pc);
  visit("block", place.block);
  visit("thread", place.thread);
}

/// Calls `visit(key, member)` for each of a finding's optional keys, in the order they are printed.
template <typename FindingType, typename Visit>
void for_each_detail(FindingType& finding, const Visit& visit) {
  visit("launch", finding.launch);
  visit("kernel", finding.kernel);
  for_each_coordinate(finding, visit);
  visit("buffer", finding.buffer);
  visit("tensor", finding.tensor);
  visit("index", finding.index);
  visit("row", finding.row);
  visit("column", finding.column);
  visit("count", finding.count);
  visit("address", finding.address);
  visit("cause", finding.cause);
  visit("source", finding.source);
  visit("instruction", finding.instruction);
  visit("sides", finding.sides);
  visit("ulp", finding.ulp);
  visit("other", finding.other);
  visit("steps", finding.steps);
  visit("disassembly", finding.disassembly);
}

template <typename StepType, typename Visit>
void for_each_part(StepType& step, const Visit& visit) {
  visit("file", step.file);
  visit("line", step.line);
  visit("instruction", step.instruction);
  visit("operands", step.operands);
  visit("result", step.result);
  visit("note", step.note);
}

}  // namespace

std::string dump_json(const Json& json, int indent) {
  return escape_controls_in_json(json.dump(indent, ' ', false, Json::error_handler_t::replace));
}

std::uint64_t unsigned_from(const Json& json, std::uint64_t maximum) {
  const bool is_whole = json.is_number_unsigned() || (json.is_number_integer() && json >= 0);
  if (!is_whole || json.get<std::uint64_t>() > maximum) {
    throw InputError("{} is not a whole number from 0 to {}", dump_json(json).substr(0, 40),
                     maximum);
  }
  return json.get<std::uint64_t>();
}

std::uint32_t u32_from(const Json& json) {
  return static_cast<std::uint32_t>(unsigned_from(json, UINT32_MAX));
}

void to_json(Json& json, const DeviceAddress& address) { json = to_string(address); }

void from_json(const Json& json, DeviceAddress& address) {
  const auto value = parse_unsigned(json.get<std::string>());
  if (!value) {
    throw InputError("{} is not an address", dump_json(json).substr(0, 40));
  }
  address.value = *value;
}

void to_json(Json& json, const Dim3& dim) { json = {dim.x, dim.y, dim.z}; }

void from_json(const Json& json, Dim3& dim) {
  dim = {u32_from(json.at(0)), u32_from(json.at(1)), u32_from(json.at(2))};
}

void to_json(Json& json, const LaunchShape& shape) {
  const GridAndBlock given = shape.as_given();
  json = {{"grid", given.grid}, {"block", given.block}, {"shared_bytes", shape.shared_bytes}};
  set_if_present(json, "cluster", shape.cluster);
  if (shape.cooperative) {
    json["cooperative"] = true;
  }
}

void from_json(const Json& json, LaunchShape& shape) {
  json.at("grid").get_to(shape.grid);
  json.at("block").get_to(shape.block);
  shape.shared_bytes = u32_from(json.at("shared_bytes"));
  get_if_present(json, "cluster", shape.cluster);
  get_if_present(json, "cooperative", shape.cooperative);
}

void to_json(Json& json, const LaunchOrder& order) {
  json = {{"stream", order.stream}, {"position", order.position}};
  set_if_present(json, "primary", order.primary);
  set_if_present(json, "overlaps", order.overlaps);
}

void from_json(const Json& json, LaunchOrder& order) {
  order = {unsigned_from(json.at("stream")), unsigned_from(json.at("position"))};
  get_if_present(json, "primary", order.primary);
  get_if_present(json, "overlaps", order.overlaps);
}

void to_json(Json& json, const OtherPlace& place) {
  json = Json::object();
  for_each_coordinate(
      place, [&](const char* key, const auto& value) { set_if_present(json, key, value); });
}

void from_json(const Json& json, OtherPlace& place) {
  for_each_coordinate(place,
                      [&](const char* key, auto& value) { get_if_present(json, key, value); });
}

void to_json(Json& json, const Step& step) {
  json = {{"ptx_line", step.ptx_line}};
  for_each_part(step,
                [&](const char* key, const auto& value) { set_if_present(json, key, value); });
}

void from_json(const Json& json, Step& step) {
  get_if_present(json, "ptx_line", step.ptx_line);
  for_each_part(step, [&](const char* key, auto& value) { get_if_present(json, key, value); });
}

void to_json(Json& json, const SideOfStep& side) {
  json = {{"label", side.label}};
  json.update(side.step);
  if (side.step.ptx_line == 0) {
    json.erase("ptx_line");
  }
  set_if_present(json, "bits", side.bits);
}

void from_json(const Json& json, SideOfStep& side) {
  json.at("label").get_to(side.label);
  json.get_to(side.step);
  get_if_present(json, "bits", side.bits);
}

void to_json(Json& json, const Finding& finding) {
  json = {{"kind", to_string(finding.kind)}, {"message", finding.message}};
  add_site_keys(json, finding.site);
  for_each_detail(finding,
                  [&](const char* key, const auto& value) { set_if_present(json, key, value); });
  if (finding.is_suspicion) {
    json["suspicion"] = true;
  }
}

void from_json(const Json& json, Finding& finding) {
  get_if_present(json, "suspicion", finding.is_suspicion);
  const auto name = json.at("kind").get<std::string>();
  const auto kind = parse_finding_kind(name);
  if (!kind) {
    throw InputError("'{}' is not a kind of finding", name);
  }
  finding.kind = *kind;
  json.at("message").get_to(finding.message);
  finding.site = site_from(json);
  for_each_detail(finding, [&](const char* key, auto& value) { get_if_present(json, key, value); });
}

void to_json(Json& json, const DeviceInfo& info) {
  json = {{"kind", info.kind}, {"name", info.name}};
  if (info.kind == "gpu") {
    json["architecture"] = info.architecture;
    json["multiprocessors"] = info.multiprocessors;
    json["driver_cuda"] = info.driver_cuda;
    json["driver"] = info.driver;
    return;
  }
  if (info.architecture != 0) {
    json["architecture"] = info.architecture;
  }
  if (info.multiprocessors != 0) {
    json["multiprocessors"] = info.multiprocessors;
  }
}

void from_json(const Json& json, DeviceInfo& info) {
  json.at("kind").get_to(info.kind);
  json.at("name").get_to(info.name);
  get_if_present(json, "architecture", info.architecture);
  get_if_present(json, "multiprocessors", info.multiprocessors);
  get_if_present(json, "driver_cuda", info.driver_cuda);
  get_if_present(json, "driver", info.driver);
}

}  // namespace ptxstep
