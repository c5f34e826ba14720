#include "investigate/export/launch_source.hpp"

#include "base/text.hpp"
#include "harness/launch/loader_words.hpp"
#include "investigate/export/cpp_text.hpp"
#include "replay/buffers/final_contents.hpp"
#include "replay/buffers/parameter_fields.hpp"
#include "snapshot/model/cut.hpp"
#include "snapshot/model/failures.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

std::string cpp_member(std::string_view name, std::string_view value) {
  return fmt::format("    .{} = {},\n", name, value);
}

/// `heading` becomes a C++ comment, so it must never be text from a snapshot.
std::string cpp_list_member(std::string_view name, std::string_view heading,
                            const std::vector<std::string>& items) {
  if (items.empty()) {
    return "";
  }
  const std::string comment = heading.empty() ? "" : fmt::format("        // {}\n", heading);
  return cpp_member(name,
                    fmt::format("{{\n{}        {},\n    }}", comment, join(items, ",\n        ")));
}

std::string cpp_dim3(const Dim3& dim) { return fmt::format("{{{}, {}, {}}}", dim.x, dim.y, dim.z); }

std::string shape_members(const Launch& launch) {
  const LaunchShape& shape = launch.shape;
  std::string text = cpp_member("grid", cpp_dim3(shape.as_given().grid)) +
                     cpp_member("block", cpp_dim3(shape.as_given().block));
  if (shape.cluster) {
    text += cpp_member("cluster", cpp_dim3(*shape.cluster));
  }
  if (shape.cooperative) {
    text += cpp_member("cooperative", "true");
  }
  text += cpp_member("shared_bytes", std::to_string(shape.shared_bytes));
  if (launch.stack_bytes != 0) {
    text += cpp_member("stack_bytes", std::to_string(launch.stack_bytes));
  }
  return text;
}

/// Lists the known parameter fields, and then all other non-zero bytes, so that no byte is lost.
std::vector<std::string> argument_initializers(const Launch& launch) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  Bytes rest = launch.parameter_bytes;
  std::vector<std::string> arguments;
  const auto take = [&](std::size_t offset, std::size_t size, const std::string& meaning) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &launch.parameter_bytes[offset], size);
    std::ranges::fill(MutableByteSpan(rest).subspan(offset, size), std::byte{0});
    arguments.push_back(
        fmt::format("{{{}, {}, {:#x}, {}}}", offset, size, bits, cpp_literal_to_print(meaning)));
  };
  for (const ParameterField& field : parameter_fields(launch)) {
    if (field.size != 0 && field.size <= word &&
        fits_within(field.position, field.size, rest.size())) {
      take(field.position, field.size,
           fmt::format("{} {} = {}", field.type, field.name,
                       field.target ? describe_target(launch, *field.target) : field.value));
    }
  }
  for (std::size_t offset = 0; offset < rest.size(); ++offset) {
    if (rest[offset] != std::byte{0}) {
      take(offset, std::min(word - offset % word, rest.size() - offset), "other bytes");
    }
  }
  return arguments;
}

std::string parameter_members(const Launch& launch) {
  std::vector<std::string> offsets;
  offsets.reserve(launch.parameters.size());
  for (const Parameter& parameter : launch.parameters) {
    offsets.push_back(std::to_string(parameter.offset));
  }
  return cpp_member("parameter_offsets", "{" + join(offsets, ", ") + "}") +
         cpp_list_member("arguments", "offset, size, bits, meaning", argument_initializers(launch));
}

std::string buffer_initializer(const RecordedLaunch& recorded, std::size_t index,
                               LaunchViews& views, MemoryFile& memory) {
  const Launch& launch = recorded.launch;
  const Buffer& buffer = launch.buffers[index];
  const Blob& after =
      recorded.outcome ? recorded.outcome->contents_after(launch, index) : buffer.contents;
  const ElementType type = as_one_type(views.of(index, after), buffer.size()).view.type;
  const std::uint64_t position_before = memory.add(buffer.contents);
  std::string text =
      fmt::format(R"({{{}, {}, {}, "{}", {}, {}, {})", cpp_literal_to_print(buffer.name),
                  to_string(buffer.address), buffer.size(), to_string(type), size_of(type),
                  position_before, memory.add(after));
  if (buffer.is_variable()) {
    std::vector<std::string> offsets;
    for (const std::uint64_t offset : loader_word_offsets(launch, buffer.symbol, buffer.size())) {
      offsets.push_back(std::to_string(offset));
    }
    text += fmt::format(", {}, {{{}}}", cpp_literal(buffer.symbol), join(offsets, ", "));
  }
  return text + "}";
}

std::vector<std::string> finding_literals(const Outcome& outcome) {
  constexpr std::size_t maximum = 5;
  const std::vector<Finding> findings = failures_of(outcome);
  std::vector<std::string> literals;
  for (const Finding& finding : std::span(findings).first(std::min(maximum, findings.size()))) {
    const std::string place =
        finding.line ? fmt::format(" ({}:{})", finding.file, *finding.line) : "";
    literals.push_back(cpp_literal_to_print(
        fmt::format("{}: {}{}", to_string(finding.kind), finding.message, place)));
  }
  if (findings.size() > maximum) {
    literals.push_back(cpp_literal(counted(findings.size() - maximum, "more finding")));
  }
  return literals;
}

std::string cut_members(const Launch& launch) {
  if (!launch.cut) {
    return "";
  }
  std::vector<std::string> ignored;
  for (const ByteRange& range : launch.cut->ignored.ranges()) {
    ignored.push_back(fmt::format("{{{:#x}, {:#x}}}", range.begin, range.end));
  }
  return cpp_member("kept", cpp_literal(describe_kept_blocks(launch))) +
         cpp_list_member("ignored", "", ignored);
}

/// Only a launch that hung gets a timeout, so that other launches can be paused in a debugger.
std::string timeout_member(const RecordedLaunch& recorded) {
  constexpr double usual_seconds = 60;
  const std::optional<Outcome>& outcome = recorded.outcome;
  if (!outcome || !outcome->fault || outcome->fault->kind != FindingKind::Hang) {
    return "";
  }
  const auto& cut = recorded.launch.cut;
  const double seconds = cut ? cut->timeout_seconds.value_or(0) : 0;
  return cpp_member(
      "timeout", fmt::format("{}", seconds > 0 ? std::min(seconds, usual_seconds) : usual_seconds));
}

std::string outcome_members(const RecordedLaunch& recorded) {
  const std::optional<Outcome>& outcome = recorded.outcome;
  std::string text;
  if (!outcome) {
    text = cpp_member("has_no_outputs", "true");
  } else if (outcome->fault) {
    text = cpp_member("fault", cpp_literal(to_string(outcome->fault->kind)));
  } else if (std::ranges::count(outcome->findings, FindingKind::Nan, &Finding::kind) != 0) {
    text = cpp_member("makes_nan", "true");
  } else if (recorded.launch.cut && recorded.launch.cut->needs_checkers &&
             !outcome->findings.empty()) {
    text = cpp_member("needs_a_checker", "true");
  }
  if (!recorded.launch.gaps.empty()) {
    text += cpp_member("lacks", cpp_literal_to_print(join(recorded.launch.gaps, ", ")));
  }
  return outcome ? text + cpp_list_member("findings", "", finding_literals(*outcome)) : text;
}

}  // namespace

std::string launch_source(std::size_t number, const RecordedLaunch& recorded, std::size_t code,
                          MemoryFile& memory) {
  const Launch& launch = recorded.launch;
  std::vector<std::string> buffers;
  buffers.reserve(launch.buffers.size());
  const ViewChoices no_choices;
  LaunchViews views(recorded.launch, no_choices);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    buffers.push_back(buffer_initializer(recorded, i, views, memory));
  }
  return fmt::format("const Launch launch_{} = {{\n", number) +
         cpp_member("number", std::to_string(number)) +
         cpp_member("name", cpp_literal_to_print(display_name(launch.kernel))) +
         cpp_member("symbol", cpp_literal(launch.kernel)) +
         cpp_member("code", fmt::format("&code_{}", code)) + shape_members(launch) +
         parameter_members(launch) +
         cpp_list_member("buffers", "name, address, size, type, element size, before, after",
                         buffers) +
         cut_members(launch) + timeout_member(recorded) + outcome_members(recorded) + "};\n\n";
}

}  // namespace ptxstep
