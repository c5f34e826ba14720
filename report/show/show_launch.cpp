#include "report/show/show_launch.hpp"

#include "base/escape.hpp"
#include "base/text.hpp"
#include "harness/toolkit/installations.hpp"
#include "replay/buffers/parameter_fields.hpp"
#include "report/render/render.hpp"
#include "report/render/site_text.hpp"
#include "snapshot/format/records.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"
#include "snapshot/model/source_lines.hpp"
#include "snapshot/model/tensor_contents.hpp"

namespace ptxstep {
namespace {

/// Such as "64 x 32 of 4 f32 in image, linear filter".
std::string describe_texels(const Launch& launch, const Texture& texture) {
  std::string text = std::to_string(texture.width);
  for (const std::uint32_t extent : {texture.height, texture.depth, texture.layers}) {
    text += extent != 0 ? fmt::format(" x {}", extent) : "";
  }
  text += fmt::format(" of {} {}", texture.channels, to_string(texture.type));
  if (const auto target = AddressMap(launch.buffers).resolve(texture.address)) {
    text += " in " + launch.buffers[target->buffer].name;
  }
  return texture.is_surface
             ? text
             : fmt::format("{}, {} filter", text, filter_names.name(texture.sampler.filter));
}

using Table = std::vector<std::vector<std::string>>;

constexpr std::size_t max_table_rows = 200;

std::string table_text(Table rows, bool all, std::string_view what) {
  const std::size_t hidden = all ? 0 : rows.size() - std::min(rows.size(), max_table_rows + 1);
  rows.resize(rows.size() - hidden);
  return format_table(rows) +
         (hidden == 0 ? "" : fmt::format("  and {} more {}; --all lists them\n", hidden, what));
}

std::vector<std::string> code_forms(const Code& code) {
  std::vector<std::string> forms;
  for (const auto& [present, name] :
       {std::pair(code.source.has_value(), "source"), std::pair(code.has_ptx(), "PTX"),
        std::pair(code.has_binary(), "binary"), std::pair(!code.listings.empty(), "listings")}) {
    if (present) {
      forms.emplace_back(name);
    }
  }
  return forms;
}

Table configuration_rows(const RecordedLaunch& recorded) {
  const Launch& launch = recorded.launch;
  const Code& code = *launch.code;
  Table rows{{"kernel", parse_kernel_name(launch.kernel).signature},
             {"code", fmt::format("{}: {}{}{}", code.name, join(code_forms(code), ", "),
                                  code.compiler.empty() ? "" : ", by " + code.compiler,
                                  code.has_ptx() ? "" : "; with no PTX it replays on a GPU only")}};
  if (code.source) {
    std::vector<std::string> options = code.source->options;
    for (const auto& [name, value] : code.source->defines) {
      options.push_back(fmt::format("-D{}={}", escape_line_breaks(name), value));
    }
    if (!options.empty()) {
      rows.push_back({"options", join(options, " ")});
    }
  }
  rows.push_back({"grid", to_string(launch.shape.grid)});
  rows.push_back(
      {"block", to_string(launch.shape.block) + (launch.shape.cooperative ? ", cooperative" : "")});
  if (launch.shape.cluster) {
    rows.push_back({"cluster", to_string(*launch.shape.cluster)});
  }
  rows.push_back({"shared bytes", std::to_string(launch.shape.shared_bytes)});
  if (const LaunchOrder& order = launch.order; order.primary || !order.overlaps.empty()) {
    rows.push_back(
        {"stream", fmt::format("{}; it may overlap {}", order.stream,
                               order.primary ? "the launch before it, as a programmatic launch"
                                             : "launches of other streams")});
  }
  const Provenance& provenance = recorded.provenance;
  if (provenance.sequence) {
    rows.push_back({"in the program",
                    fmt::format("launch {}{}", *provenance.sequence,
                                provenance.graph_node
                                    ? fmt::format(", node {} of a graph", *provenance.graph_node)
                                    : "")});
  }
  for (const std::string& frame : provenance.call_site) {
    rows.push_back({&frame == provenance.call_site.data() ? "launched from" : "", frame});
  }
  const bool is_timed = recorded.outcome && recorded.outcome->milliseconds;
  rows.push_back(
      {"outcome", std::string(outcome_word(recorded)) +
                      (is_timed ? ", " + describe_times({*recorded.outcome->milliseconds}) : "")});
  if (launch.cut) {
    rows.push_back({"shrunk to", fmt::format("{}; stand-ins replace {} of its data",
                                             describe_kept_blocks(launch),
                                             format_size(launch.cut->removed.size()))});
  }
  for (const Texture& texture : launch.textures) {
    rows.push_back(
        {fmt::format("{} {}", texture.is_surface ? "surface" : "texture", texture.handle),
         describe_texels(launch, texture)});
  }
  for (const std::string& gap : launch.gaps) {
    rows.push_back({"not saved", gap});
  }
  return rows;
}

Table parameter_rows(const Launch& launch) {
  Table rows{{"offset", "name", "type", "value", "points to"}};
  for (const ParameterField& field : parameter_fields(launch)) {
    const bool is_stray = field.type == "pointer" && field.value != "null" && !field.target;
    const std::string_view mark =
        is_replaced_parameter(launch, field.position) ? " (a stand-in)" : "";
    rows.push_back({std::to_string(field.position), field.name, field.type,
                    field.value + std::string(mark),
                    field.target ? describe_target(launch, *field.target)
                                 : std::string(is_stray ? "no buffer" : "")});
  }
  return rows;
}

std::vector<std::string> view_descriptions(const RecordedLaunch& recorded, std::size_t buffer,
                                           LaunchViews& views) {
  const Launch& launch = recorded.launch;
  const Blob& contents = recorded.outcome ? recorded.outcome->contents_after(launch, buffer)
                                          : launch.buffers[buffer].contents;
  std::vector<std::string> descriptions;
  for (TypedView typed : views.of(buffer, contents)) {
    if (is_plain(typed.view)) {
      typed.view.length = contents.size() / size_of(typed.view.type);
    }
    descriptions.push_back(describe(typed));
  }
  return descriptions;
}

bool was_changed(const RecordedLaunch& recorded, std::size_t buffer) {
  return recorded.outcome && recorded.outcome->changed.contains(buffer);
}

bool was_changed(const RecordedLaunch& recorded, std::size_t place, const Tensor& tensor) {
  const Buffer& buffer = recorded.launch.buffers[place];
  return was_changed(recorded, place) &&
         overlay_elements(tensor, buffer.address, buffer.contents,
                          recorded.outcome->changed.at(place)) != buffer.contents;
}

std::string strides_text(const Tensor& tensor) {
  std::vector<std::string> strides;
  strides.reserve(tensor.strides.size());
  for (const std::int64_t stride : tensor.strides) {
    strides.push_back(std::to_string(stride));
  }
  return is_contiguous(tensor) ? "contiguous" : join(strides, ", ");
}

Table tensor_rows(const RecordedLaunch& recorded) {
  Table rows{{"name", "role", "shape", "strides", "changed", "lies in"}};
  const Launch& launch = recorded.launch;
  if (!launch.op) {
    return rows;
  }
  const bool is_known = recorded.outcome && !recorded.outcome->fault;
  for (const Tensor& tensor : launch.op->tensors) {
    std::string changed = "no";
    std::string place = tensor.element_count() == 0 ? "" : "(this launch does not reach it)";
    if (const std::optional<std::size_t> holder = buffer_holding(launch, tensor)) {
      const Buffer& buffer = launch.buffers[*holder];
      const std::uint64_t offset = tensor.address - buffer.address;
      place = buffer.name + (offset == 0 ? "" : " + " + counted(offset, "byte"));
      changed = was_changed(recorded, *holder, tensor) ? "yes" : "no";
    }
    rows.push_back(
        {tensor.name + (tensor.name == tensor.argument ? "" : " (" + tensor.argument + ")"),
         std::string(to_string(tensor.role)), describe_shape(tensor), strides_text(tensor),
         is_known ? changed : "?", place});
  }
  return rows;
}

Json tensors_json(const RecordedLaunch& recorded) {
  const Launch& launch = recorded.launch;
  Json listed = Json::array();
  for (const Tensor& tensor : launch.op->tensors) {
    Json entry = tensor;
    if (const std::optional<std::size_t> holder = buffer_holding(launch, tensor)) {
      entry["buffer"] = launch.buffers[*holder].name;
      entry["byte_offset"] = tensor.address - launch.buffers[*holder].address;
      entry["changed"] = was_changed(recorded, *holder, tensor);
    }
    listed.push_back(std::move(entry));
  }
  return listed;
}

/// Adds the operator, its module and the user's line to a row of the list of launches.
void add_site_columns(std::vector<std::string>& row, const Launch& launch) {
  const OperatorSite site = launch.op ? launch.op->site : OperatorSite{};
  // The backward pass all runs from one line, so the forward line says more.
  const std::optional<HostLine>& place = site.forward ? site.forward : site.host;
  const std::string line =
      place ? name_host_line(*place) + (site.forward ? " (backward)" : "") : "";
  row.insert(row.begin() + 1, {site.name, site.module, line});
}

Table buffer_rows(const RecordedLaunch& recorded, const ViewChoices& choices) {
  Table rows{{"name", "address", "size", "memory", "changed", "view"}};
  const bool is_known = recorded.outcome && !recorded.outcome->fault;
  LaunchViews views(recorded.launch, choices);
  for (std::size_t i = 0; i < recorded.launch.buffers.size(); ++i) {
    const Buffer& buffer = recorded.launch.buffers[i];
    if (is_margin(buffer)) {
      continue;
    }
    const char* changed = was_changed(recorded, i) ? "yes" : "no";
    rows.push_back({buffer.name, to_string(buffer.address), format_size(buffer.size()),
                    std::string(to_string(buffer.kind)), is_known ? changed : "?",
                    join(view_descriptions(recorded, i, views), "; ")});
  }
  return rows;
}

Json launch_json(std::size_t number, const RecordedLaunch& recorded, const ViewChoices& choices) {
  const Launch& launch = recorded.launch;
  Json json{{"launch", number},
            {"kernel", parse_kernel_name(launch.kernel).qualified},
            {"symbol", launch.kernel}};
  if (launch.op) {
    add_site_keys(json, launch.op->site);
    json["operator_id"] = launch.op->id;
    json["tensors"] = tensors_json(recorded);
  }
  json.update(provenance_keys(recorded.provenance));
  json.update(Json(launch.shape));
  json["code"] = {{"name", launch.code->name}, {"forms", code_forms(*launch.code)}};
  json["outcome"] = outcome_word(recorded);
  set_if_present(json, "recorded_findings", recorded_findings(recorded));
  set_if_present(json, "textures", launch.textures);
  set_if_present(json, "gaps", launch.gaps);
  json["parameters"] = Json::array();
  for (const ParameterField& field : parameter_fields(launch)) {
    Json entry{{"parameter", field.parameter},
               {"name", field.name},
               {"offset", field.position},
               {"type", field.type},
               {"value", field.value}};
    if (field.target) {
      entry["buffer"] = launch.buffers[field.target->buffer].name;
      entry["byte_offset"] = field.target->offset;
    }
    json["parameters"].push_back(entry);
  }
  json["buffers"] = Json::array();
  LaunchViews views(launch, choices);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const Buffer& buffer = launch.buffers[i];
    if (is_margin(buffer)) {
      continue;
    }
    const TypedView typed = views.of(i, buffer.contents).front();
    json["buffers"].push_back({{"name", buffer.name},
                               {"address", buffer.address},
                               {"bytes", buffer.size()},
                               {"memory", to_string(buffer.kind)},
                               {"changed", was_changed(recorded, i)},
                               {"view", to_string(typed.view)},
                               {"type_from", to_string(typed.origin)}});
  }
  return json;
}

}  // namespace

std::vector<Finding> recorded_findings(const RecordedLaunch& recorded) {
  if (!recorded.outcome) {
    return {};
  }
  std::vector<Finding> findings = recorded.outcome->findings;
  if (recorded.outcome->fault) {
    findings.push_back(*recorded.outcome->fault);
  }
  const Launch& launch = recorded.launch;
  for (Finding& finding : findings) {
    add_users_lines(finding, launch.op ? launch.op->site : OperatorSite{}, launch.code.get());
  }
  return findings;
}

LaunchTables launch_tables(const RecordedLaunch& recorded, const ViewChoices& choices) {
  return {configuration_rows(recorded), parameter_rows(recorded.launch),
          buffer_rows(recorded, choices), tensor_rows(recorded)};
}

std::string describe_origin(const Origin& origin, std::string_view separator) {
  std::vector<std::string> setting{to_string(origin.device)};
  if (origin.device.driver_cuda != 0) {
    setting.push_back(fmt::format("driver {} for CUDA {}", origin.device.driver,
                                  cuda_version_text(origin.device.driver_cuda)));
  }
  if (!origin.toolkit.empty()) {
    setting.push_back(origin.toolkit);
  }
  return fmt::format("from `{}`{}on {}, {}",
                     trim(origin.command + " " + join(origin.arguments, " ")), separator,
                     join(setting, ", "), origin.created);
}

std::string describe_changed_buffers(const RecordedLaunch& recorded) {
  std::vector<std::string> changed;
  for (std::size_t i = 0; i < recorded.launch.buffers.size(); ++i) {
    const Buffer& buffer = recorded.launch.buffers[i];
    if (!was_changed(recorded, i) || is_margin(buffer)) {
      continue;
    }
    const std::vector<const Tensor*> tensors = tensors_in(recorded.launch, buffer);
    const std::size_t listed = changed.size();
    for (const Tensor* tensor : tensors) {
      if (was_changed(recorded, i, *tensor)) {
        changed.push_back(tensor->name);
      }
    }
    if (changed.size() == listed) {
      changed.push_back(buffer.name);
    }
  }
  return join_at_most(changed, ", ", 4);
}

std::string_view outcome_word(const RecordedLaunch& recorded) {
  const std::vector<Finding> findings = recorded_findings(recorded);
  if (!findings.empty()) {
    return to_string(findings.front().kind);
  }
  return recorded.outcome ? "ok" : "no outcome";
}

std::string launch_list_text(const Snapshot& snapshot, LaunchRange launches, bool all) {
  std::string text =
      fmt::format("{}: {} {}\n", snapshot.name(), counted(snapshot.size(), "launch", "launches"),
                  describe_origin(snapshot.origin(), "\n  "));
  Table rows{
      {"launch", "operator", "module", "line", "kernel", "grid", "block", "outcome", "changed"}};
  std::size_t hidden = 0;
  for (std::size_t n = launches.first; n < snapshot.size() && launches.contains(n); ++n) {
    // The last launch is always listed, since a fault ends a recording.
    if (!all && rows.size() > max_table_rows && n + 1 < snapshot.size() && n < launches.last) {
      ++hidden;
      continue;
    }
    const RecordedLaunch recorded = snapshot.at(n);
    rows.push_back({std::to_string(n), display_name(recorded.launch.kernel),
                    to_string(recorded.launch.shape.grid), to_string(recorded.launch.shape.block),
                    std::string(outcome_word(recorded)), describe_changed_buffers(recorded)});
    add_site_columns(rows.back(), recorded.launch);
  }
  for (const std::ptrdiff_t column : {3, 2, 1}) {
    const auto is_blank = [&](const auto& row) { return row.begin()[column].empty(); };
    if (std::all_of(rows.begin() + 1, rows.end(), is_blank)) {
      for (std::vector<std::string>& row : rows) {
        row.erase(row.begin() + column);
      }
    }
  }
  text += rows.size() == 1 ? "" : "\n" + format_table(rows);
  if (hidden != 0) {
    text += fmt::format("  {} before the last are not listed; --all lists them\n", hidden);
  }
  for (const auto* list : {&snapshot.notes(), &snapshot.remarks()}) {
    for (const std::string& note : *list) {
      text += "note: " + note + "\n";
    }
  }
  return printable(text);
}

std::string launch_text(std::size_t number, const RecordedLaunch& recorded,
                        const ViewChoices& choices, bool all) {
  const auto [configuration, parameters, buffers, tensors] = launch_tables(recorded, choices);
  std::string text =
      (recorded.launch.op ? describe_site(recorded.launch.op->site) : "") +
      fmt::format("launch {}\n", number) + format_table(configuration) +
      (tensors.size() == 1 ? "" : "tensors\n" + table_text(tensors, all, "tensors")) +
      (parameters.size() == 1 ? "" : "parameters\n" + table_text(parameters, all, "fields")) +
      (buffers.size() == 1 ? "" : "buffers\n" + table_text(buffers, all, "buffers"));
  for (const Finding& finding : recorded_findings(recorded)) {
    text += describe_finding(finding);
  }
  if (const std::vector<std::string>& log = recorded.provenance.log; !log.empty()) {
    constexpr std::ptrdiff_t max_log_lines = 12;
    const auto first = all ? log.begin() : log.end() - std::min(max_log_lines, std::ssize(log));
    text += fmt::format("before it\n  {}\n", join({first, log.end()}, "\n  "));
  }
  if (recorded.outcome && !recorded.outcome->printed.empty()) {
    text += "printed\n" + quote_lines(recorded.outcome->printed);
  }
  return printable(text);
}

std::string snapshot_json(const Snapshot& snapshot, LaunchRange launches,
                          const ViewChoices& choices) {
  Json origin = origin_record(snapshot.origin());
  origin.erase("type");
  Json json{{"status", "ok"},
            {"findings", Json::array()},
            {"finished", snapshot.is_finished()},
            {"origin", origin}};
  set_if_present(json, "notes", snapshot.notes());
  set_if_present(json, "remarks", snapshot.remarks());
  Json listed = Json::array();
  for (std::size_t n = launches.first; n < snapshot.size() && launches.contains(n); ++n) {
    listed.push_back(launch_json(n, snapshot.at(n), choices));
  }
  json["launches"] = std::move(listed);
  return dump_json(json, 2) + "\n";
}

}  // namespace ptxstep
