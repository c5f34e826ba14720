#include "base/escape.hpp"
#include "base/text.hpp"
#include "replay/buffers/parameter_fields.hpp"
#include "replay/cut/data.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"
#include "report/render/site_text.hpp"
#include "snapshot/model/json.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// Returns "name = value" for the replaced parameters, or for the others if `replaced` is false.
std::vector<std::string> parameter_texts(const Launch& launch, bool replaced) {
  std::vector<std::string> texts;
  for (const ParameterField& field : parameter_fields(launch)) {
    if (is_replaced_parameter(launch, field.position) != replaced) {
      continue;
    }
    texts.push_back(
        fmt::format("{} = {}", field.name,
                    field.target ? describe_target(launch, *field.target) : field.value));
  }
  return texts;
}

std::vector<std::string> build_options_of(const Source& source) {
  std::vector<std::string> options = source.options;
  for (const auto& [name, value] : source.defines) {
    options.push_back(fmt::format("-D{}={}", name, value));
  }
  return options;
}

std::vector<std::string> source_names(const Source& source) {
  std::vector<std::string> names{source.main.name};
  for (const SourceFile& header : source.headers) {
    names.push_back(header.name);
  }
  return names;
}

std::vector<std::string> listing_names(const Code& code) {
  std::vector<std::string> names(code.listings.size());
  std::ranges::transform(code.listings, names.begin(), &SourceFile::name);
  return names;
}

/// The rows of "what remains", each left out if it has nothing to say.
class RemainsTable {
 public:
  explicit RemainsTable(bool all) : max_listed_(all ? SIZE_MAX : 6) {}

  void add(std::string label, const std::string& text) {
    if (!text.empty()) {
      rows_.push_back({std::move(label), escape_line_breaks(text)});
    }
  }

  void add_list(std::string label, const std::vector<std::string>& items) {
    is_cut_short_ |= items.size() > 2 * std::min<std::size_t>(max_listed_, items.size());
    add(std::move(label), join_at_most(items, ", ", 2 * std::min(max_listed_, items.size())));
  }

  void add_launch(const Remains::OfLaunch& kept, std::size_t number, std::size_t was) {
    const Launch& launch = kept.recorded.launch;
    add(fmt::format("launch {}", number),
        fmt::format("{}, which was launch {}: {}", display_name(launch.kernel), was,
                    describe_kept_blocks(launch)));
    std::vector<std::string> emptied;
    std::size_t with_data = 0;
    std::uint64_t unlisted_bytes = 0;
    for (const Buffer& buffer : launch.buffers) {
      const RangeSet data = kept.inputs & addresses_of(buffer);
      if (data.is_empty() && is_margin(buffer)) {
        continue;
      }
      if (data.is_empty()) {
        emptied.push_back(buffer.name);
      } else if (with_data++ / 2 < max_listed_) {
        add_ranges("  data", launch, data, " of " + format_size(buffer.size()));
      } else {
        unlisted_bytes += data.size();
      }
    }
    if (unlisted_bytes != 0) {
      is_cut_short_ = true;
      add("  data", fmt::format("{} in {}", format_size(unlisted_bytes),
                                counted(with_data - 2 * max_listed_, "more buffer")));
    }
    add_list("  no data", emptied);
    add_ranges("  outputs", launch, kept.outputs, "");
    add_list("  parameters", parameter_texts(launch, false));
    add_list("  replaced", parameter_texts(launch, true));
    if (launch.op) {
      add_operator(*launch.op);
    }
    add_list("  call site", kept.recorded.provenance.call_site);
    if (const auto& outcome = kept.recorded.outcome; outcome && !outcome->printed.empty()) {
      add("  printed", format_size(outcome->printed.size()) + " of text");
    }
  }

  void add_code(const Code& code, bool is_redacted) {
    std::vector<std::string> forms;
    if (code.source) {
      forms.push_back("the source of " + join(source_names(*code.source), ", "));
    }
    if (!code.listings.empty()) {
      forms.push_back("the text of " + join(listing_names(code), ", "));
    }
    if (code.has_ptx()) {
      forms.push_back(format_size(code.ptx.size()) + " of PTX");
    }
    if (code.has_binary()) {
      forms.push_back(format_size(code.binary.size()) + " of binary, which may hold paths too");
    }
    add("code",
        fmt::format("{} of {}: {}", is_redacted && !code.has_binary() ? "the kept kernels" : "all",
                    code.name, join(forms, "; ")));
    if (code.source) {
      add_list("  built with", build_options_of(*code.source));
    }
  }

  std::string text() const {
    return format_table(rows_) + (is_cut_short_ ? "  --all or --json lists everything\n" : "");
  }

 private:
  void add_operator(const Operator& step) {
    add("  operator", name_operator(step.site));
    for (const std::optional<HostLine>& place : {step.site.host, step.site.forward}) {
      if (place) {
        add("  your line", fmt::format("{} in {}: {}", name_host_line(*place), place->function,
                                       trim(place->text)));
      }
    }
    std::vector<std::string> tensors;
    tensors.reserve(step.tensors.size());
    for (const Tensor& tensor : step.tensors) {
      tensors.push_back(tensor.name + " " + describe_shape(tensor));
    }
    add_list("  tensors", tensors);
  }

  void add_ranges(std::string label, const Launch& launch, const RangeSet& addresses,
                  const std::string& of) {
    is_cut_short_ |= addresses.ranges().size() > max_listed_;
    if (!addresses.is_empty()) {
      add(std::move(label),
          fmt::format("{} ({}{})", describe_addresses(launch, addresses, max_listed_),
                      format_size(addresses.size()), of));
    }
  }

  std::size_t max_listed_;
  bool is_cut_short_ = false;
  std::vector<std::vector<std::string>> rows_;
};

Json offsets_json(const Buffer& buffer, const RangeSet& addresses) {
  Json ranges = Json::array();
  for (const ByteRange& range : offsets_in(buffer, addresses)) {
    ranges.push_back({{"offset", range.begin}, {"bytes", range.size()}});
  }
  return ranges;
}

Json kept_launch_json(const Remains::OfLaunch& kept, std::size_t number, std::size_t was) {
  const Launch& launch = kept.recorded.launch;
  const RangeSet blocks = launch.cut && !launch.cut->blocks.is_empty()
                              ? launch.cut->blocks
                              : RangeSet(0, launch.shape.grid.volume());
  Json json{{"launch", number},
            {"original_launch", was},
            {"kernel", display_name(launch.kernel)},
            {"grid", launch.shape.grid},
            {"buffers", Json::array()},
            {"parameters", Json::array()}};
  for (const ByteRange& range : blocks.ranges()) {
    json["blocks"].push_back(
        {{"first", block_at(range.begin, launch.shape.grid)}, {"count", range.size()}});
  }
  for (const Buffer& buffer : launch.buffers) {
    if (is_margin(buffer) && ((kept.inputs | kept.outputs) & addresses_of(buffer)).is_empty()) {
      continue;
    }
    json["buffers"].push_back({{"name", buffer.name},
                               {"bytes", buffer.size()},
                               {"kept_bytes", (kept.inputs & addresses_of(buffer)).size()},
                               {"kept", offsets_json(buffer, kept.inputs)},
                               {"outputs", offsets_json(buffer, kept.outputs)}});
  }
  for (const ParameterField& field : parameter_fields(launch)) {
    json["parameters"].push_back({{"name", field.name},
                                  {"value", field.value},
                                  {"replaced", is_replaced_parameter(launch, field.position)}});
  }
  if (launch.op) {
    add_site_keys(json, launch.op->site);
    json["tensors"] = launch.op->tensors;
  }
  set_if_present(json, "call_site", kept.recorded.provenance.call_site);
  set_if_present(json, "printed", kept.recorded.outcome ? kept.recorded.outcome->printed : "");
  return json;
}

Json kept_code_json(const Code& code) {
  Json json{
      {"name", code.name}, {"ptx_bytes", code.ptx.size()}, {"binary_bytes", code.binary.size()}};
  if (code.source) {
    json["source"] = source_names(*code.source);
    json["options"] = build_options_of(*code.source);
  }
  set_if_present(json, "listings", listing_names(code));
  return json;
}

}  // namespace

std::string shrink_text(const Report& report, bool all) {
  const ShrunkSnapshot& shrunk = *report.shrunk;
  const Remains& remains = shrunk.remains;
  const Finding finding = report.findings().front();
  RemainsTable table(all);
  for (std::size_t i = 0; i < remains.launches.size(); ++i) {
    table.add_launch(remains.launches[i], i, shrunk.kept_launches[i]);
  }
  for (const auto& code : remains.codes) {
    table.add_code(*code, shrunk.is_redacted);
  }
  table.add_list("paths", remains.paths);
  table.add("command line", join(remains.origin.arguments, " "));
  table.add("also",
            "the names, sizes and addresses of buffers; the device, driver and toolkit; "
            "today's date");

  std::string text =
      fmt::format("launch {} ({}):\n  {}what remains:\n{}", finding.launch.value_or(0),
                  finding.kernel, describe_finding(finding), table.text());
  for (const std::string& note : report.notes) {
    text += "note: " + printable_message(note) + "\n";
  }
  text += fmt::format("ok: {} has {} of {} and {} of {}, and fails in the same way on {}{}\n",
                      escape_line_breaks(report.snapshot), shrunk.kept_launches.size(),
                      counted(shrunk.launches_before, "launch", "launches"),
                      format_size(shrunk.bytes), format_size(shrunk.bytes_before),
                      to_string(*report.device), shrunk.needs_checkers ? " under --check" : "");
  return text;
}

void add_shrink_json(const Report& report, Json& json) {
  const ShrunkSnapshot& shrunk = *report.shrunk;
  const Remains& remains = shrunk.remains;
  json["bytes"] = shrunk.bytes;
  json["original_bytes"] = shrunk.bytes_before;
  json["original_launches"] = shrunk.launches_before;
  json["check"] = shrunk.needs_checkers;
  json["redacted"] = shrunk.is_redacted;
  json["runs"] = shrunk.runs;
  for (std::size_t i = 0; i < remains.launches.size(); ++i) {
    json["launches"].push_back(kept_launch_json(remains.launches[i], i, shrunk.kept_launches[i]));
  }
  for (const auto& code : remains.codes) {
    json["code"].push_back(kept_code_json(*code));
  }
  json["paths"] = remains.paths;
  json["command_line"] = remains.origin.arguments;
}

}  // namespace ptxstep
