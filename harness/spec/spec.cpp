#include "harness/spec/spec.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "harness/data/text_file.hpp"
#include "harness/spec/arguments.hpp"
#include "harness/spec/shape.hpp"
#include "snapshot/model/stream_order.hpp"

namespace ptxstep {
namespace {

const std::vector<std::string>& launch_spec_keys() {
  static const std::vector<std::string> keys{"kernel",       "grid",        "block", "shared_bytes",
                                             "cluster",      "cooperative", "args",  "stream",
                                             "programmatic", "after"};
  return keys;
}

Defines read_spec_defines(const JsonNode& node) {
  const auto in_identifier = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  Defines defines;
  for (const JsonNode& member : node.members()) {
    const std::string_view name = member.key.substr(0, member.key.find('('));
    if (name.empty() || (name[0] >= '0' && name[0] <= '9') ||
        !std::ranges::all_of(name, in_identifier)) {
      member.fail("this is not the name of a macro");
    }
    if (member.is_array() || member.is_object() || contains(member.text, "\n")) {
      member.fail_expecting("a number, a string of one line, true, false or null");
    }
    std::string& value = defines[std::string(member.key)];
    if (member.kind == JsonNode::Kind::Bool) {
      value = member.as_bool() ? "1" : "0";
    } else if (!member.is_null()) {
      value = member.text;
    }
  }
  return defines;
}

/// A spec's streams behave as CUDA's do by default, and stream 0 is the legacy one.
class SpecStreams {
 public:
  LaunchOrder add_launch(const JsonNode& node) {
    using enum StreamOrder::Stream::Kind;
    const JsonNode* given = node.find("stream");
    const std::uint64_t number = given ? given->as_unsigned(0, max_streams - 1) : 0;
    const StreamOrder::Stream stream{number, number == 0 ? Legacy : Blocking};
    if (const JsonNode* after = node.find("after")) {
      for (const JsonNode& item : after->is_array() ? after->items() : std::span(after, 1)) {
        const std::uint64_t awaited = item.as_unsigned(0, UINT32_MAX);
        if (awaited >= events_.size()) {
          item.fail(fmt::format("launch {} can wait only for earlier launches, which count from 0",
                                events_.size()));
        }
        order_.wait(stream, events_[awaited]);
      }
    }
    const JsonNode* programmatic = node.find("programmatic");
    LaunchOrder added = order_.add_launch(stream, events_.size(),
                                          programmatic != nullptr && programmatic->as_bool());
    events_.push_back(order_.clock_after_launch(stream));
    return added;
  }

 private:
  static constexpr std::uint64_t max_streams = 1024;

  StreamOrder order_;
  std::vector<StreamOrder::Clock> events_;  ///< One after each launch.
};

LaunchSpec read_launch_spec(const JsonNode& node, SpecStreams& streams, BufferSpecs& buffers) {
  LaunchSpec launch{.place = node.place(), .order = streams.add_launch(node)};
  if (const JsonNode* kernel = node.find("kernel")) {
    launch.kernel = trim(kernel->as_string());
  }
  launch.shape.grid = read_grid_size(node.at("grid"));
  launch.shape.block = read_block_size(node.at("block"));
  if (const JsonNode* shared_bytes = node.find("shared_bytes")) {
    launch.shape.shared_bytes = read_shared_bytes(*shared_bytes);
  }
  if (const JsonNode* cluster = node.find("cluster")) {
    launch.shape.cluster = read_cluster_size(*cluster, launch.shape.grid);
  }
  if (const JsonNode* cooperative = node.find("cooperative")) {
    launch.shape.cooperative = cooperative->as_bool();
  }
  if (const JsonNode* arguments = node.find("args")) {
    for (const JsonNode& argument : arguments->items()) {
      launch.arguments.push_back(read_argument_spec(argument, launch.arguments.size(), buffers));
    }
  }
  return launch;
}

std::vector<LaunchSpec> read_launch_specs(const JsonNode& root, BufferSpecs& buffers) {
  SpecStreams streams;
  const JsonNode* list = root.find("launches");
  if (!list) {
    return {read_launch_spec(root, streams, buffers)};
  }
  for (const std::string& key : launch_spec_keys()) {
    if (const JsonNode* stray = root.find(key)) {
      stray->fail(R"(with "launches", this belongs inside each launch)");
    }
  }
  if (list->items().empty()) {
    list->fail("there must be at least one launch");
  }
  std::vector<LaunchSpec> launches;
  for (const JsonNode& item : list->children) {
    item.allow_keys(launch_spec_keys());
    launches.push_back(read_launch_spec(item, streams, buffers));
  }
  return launches;
}

}  // namespace

Spec parse_spec(std::string text, const fs::path& path) {
  const JsonText json(decode_text(std::move(text), path.string()), path.string());
  const JsonNode& root = json.root();
  std::vector<std::string> keys{"source",  "defines",  "options",
                                "buffers", "launches", "heap_bytes"};
  std::ranges::copy(launch_spec_keys(), std::back_inserter(keys));
  root.allow_keys(keys);

  Spec spec{.source = read_json_path(root.at("source"), path.parent_path()),
            .folder = path.has_parent_path() ? path.parent_path() : "."};
  if (const JsonNode* defines = root.find("defines")) {
    spec.defines = read_spec_defines(*defines);
  }
  if (const JsonNode* options = root.find("options")) {
    for (const JsonNode& option : options->is_string() ? std::span(options, 1) : options->items()) {
      spec.options.push_back(option.as_string());
    }
  }
  BufferSpecs buffers(path.parent_path());
  if (const JsonNode* definitions = root.find("buffers")) {
    buffers.define_all(*definitions);
  }
  spec.launches = read_launch_specs(root, buffers);
  if (const JsonNode* heap = root.find("heap_bytes")) {
    for (LaunchSpec& launch : spec.launches) {
      launch.heap_bytes = heap->as_unsigned(1, 2 * gib);
    }
  }
  spec.buffers = buffers.all();
  return spec;
}

Spec read_spec(const fs::path& path) { return parse_spec(read_file(path, max_spec_bytes), path); }

}  // namespace ptxstep
