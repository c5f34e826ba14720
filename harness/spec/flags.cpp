// Each flag is short for a piece of a spec. It is rewritten as that piece, and read as one.

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/spec/arguments.hpp"
#include "harness/spec/shape.hpp"
#include "harness/spec/spec.hpp"

namespace ptxstep {
namespace {

using JsonMembers = std::vector<std::string>;

std::string json_string_member(std::string_view key, std::string_view value) {
  return fmt::format("{}:{}", json_quoted(trim(key)), json_quoted(trim(value)));
}

std::string json_object_member(std::string_view key, const JsonMembers& members) {
  return fmt::format("{}:{{{}}}", json_quoted(key), join(members, ","));
}

std::string_view without_enclosing_brackets(std::string_view text) {
  text = trim(text);
  const bool enclosed = text.size() >= 2 && contains("[({", text.substr(0, 1)) &&
                        contains("])}", text.substr(text.size() - 1));
  return enclosed ? trim(text.substr(1, text.size() - 2)) : text;
}

std::string json_list_member(std::string_view key, std::string_view values) {
  std::vector<std::string> items;
  for (const std::string_view value : split(without_enclosing_brackets(values), ',')) {
    items.push_back(json_quoted(value));
  }
  return fmt::format("{}:[{}]", json_quoted(key), join(items, ","));
}

/// What follows "random": nothing, ":7", or "(seed=7,min=-1,max=1)".
std::string random_flag_member(std::string_view settings) {
  settings = without_enclosing_brackets(settings.substr(settings.starts_with(':') ? 1 : 0));
  JsonMembers members;
  if (parse_unsigned(settings)) {
    members.push_back(json_string_member("seed", settings));
  } else if (!settings.empty()) {
    for (const std::string_view setting : split(settings, ',')) {
      const auto sides = split(setting, '=');
      if (sides.size() != 2) {
        throw InputError("expected random, random:SEED or random(seed=1,min=-1,max=1)");
      }
      members.push_back(json_string_member(sides[0], sides[1]));
    }
  }
  return json_object_member("random", members);
}

bool flag_names_a_file(std::string_view text) {
  const std::string extension = to_lower(fs::path(text).extension().string());
  return text.starts_with('@') ||
         (!extension.empty() &&
          contains(".npy .npz .csv .tsv .txt .mtx .bin .raw ", extension + ' '));
}

std::string contents_flag_member(std::string_view text, bool has_count) {
  const std::string lower = to_lower(text);
  if (flag_names_a_file(text)) {
    return json_string_member("file", text.substr(text.starts_with('@') ? 1 : 0));
  }
  for (const std::string_view word : {"random", "rand"}) {
    if (lower.starts_with(word)) {
      return random_flag_member(text.substr(word.size()));
    }
  }
  if (lower == "zeros" || lower == "zero" || lower == "ones") {
    return json_string_member("fill", lower == "ones" ? "1" : "0");
  }
  if (contains(text, ",") || text.starts_with('[') || !has_count) {
    return json_list_member("values", text);
  }
  return json_string_member("fill", text);
}

/// `text` is what follows the type: "[100]", "[4x3]:random", "[]:1,2,3".
JsonMembers buffer_flag_members(ElementType type, std::string_view text) {
  const std::size_t close = text.find(']');
  if (close == std::string_view::npos) {
    throw InputError("the '[' is never closed");
  }
  JsonMembers members{json_string_member("type", to_string(type))};
  const std::string size = to_lower(trim(text.substr(1, close - 1)));
  const auto sides = split(size, 'x');
  if (sides.size() == 2 && !size.starts_with("0x")) {
    const auto rows = parse_unsigned(trim(sides[0]));
    const auto columns = parse_unsigned(trim(sides[1]));
    std::uint64_t count = 0;
    if (!rows || !columns || __builtin_mul_overflow(*rows, *columns, &count)) {
      throw InputError("expected a count or ROWSxCOLUMNS in the brackets");
    }
    members.push_back(json_string_member("count", std::to_string(count)));
    members.push_back(
        json_string_member("view", fmt::format("{}[{}x{}]", to_string(type), *rows, *columns)));
  } else if (!size.empty()) {
    members.push_back(json_string_member("count", size));
  }
  if (const std::string_view rest = trim(text.substr(close + 1)); !rest.empty()) {
    if (rest[0] != ':' && rest[0] != '=' && rest[0] != '@') {
      throw InputError("expected ':' and the contents after ']'");
    }
    members.push_back(
        contents_flag_member(trim(rest.substr(rest[0] == '@' ? 0 : 1)), !size.empty()));
  }
  return members;
}

/// Returns the JSON member for a value that starts with a type, or nullopt if `text` does not.
std::optional<std::string> typed_flag_member(std::string_view text) {
  const std::size_t end = text.find_first_of(":=[@");
  const auto type = parse_element_type(text.substr(0, end));
  if (!type || end == std::string_view::npos) {
    return std::nullopt;
  }
  if (text[end] == '[') {
    return json_object_member("buffer", buffer_flag_members(*type, text.substr(end)));
  }
  const std::string_view value = trim(text.substr(text[end] == '@' ? end : end + 1));
  if (flag_names_a_file(value)) {
    return json_object_member("buffer", {json_string_member("type", to_string(*type)),
                                         contents_flag_member(value, false)});
  }
  return contains(value, ",") ? json_list_member(to_string(*type), value)
                              : json_string_member(to_string(*type), value);
}

JsonMembers value_flag_members(std::string_view text, const BufferSpecs& buffers) {
  if (const auto typed = typed_flag_member(text)) {
    return {*typed};
  }
  if (flag_names_a_file(text)) {
    return {json_object_member("buffer", {contents_flag_member(text, false)})};
  }
  if (const std::string lower = to_lower(text); lower == "null" || lower == "nullptr") {
    return {R"("buffer":null)"};
  }
  const std::size_t plus = text.find('+');
  if (const std::string_view name = trim(text.substr(0, plus)); buffers.has(name)) {
    return {
        json_string_member("buffer", name),
        json_string_member("offset", plus == std::string_view::npos ? "0" : text.substr(plus + 1))};
  }
  if (is_number_text(text)) {
    throw InputError("a number needs its type, as in {}:{}", contains(text, ".") ? "f32" : "i32",
                     excerpt(text));
  }
  const std::string_view word = text.substr(0, text.find_first_of(":["));
  throw InputError(
      "expected i32:100, x=f32[100], x=f32[100]:random, x=@x.npy, another buffer's name or a "
      "JSON object{}",
      word.size() < text.size() ? did_you_mean(word, usual_type_names()) : "");
}

std::string argument_flag_as_json(std::string_view text, const BufferSpecs& buffers) {
  text = trim(text);
  if (text.starts_with('{')) {
    return std::string(text);
  }
  std::string_view name;
  const std::size_t end = text.find_first_of("=:[@");
  if (end != std::string_view::npos && text[end] == '=') {
    // The word before "=" is a type in "i32=100", but a name in "half=f32[8]".
    const std::string_view after = trim(text.substr(end + 1));
    if (!parse_element_type(text.substr(0, end)) || typed_flag_member(after)) {
      name = trim(text.substr(0, end));
      text = after;
    }
  }
  JsonMembers members = text.starts_with('{') ? JsonMembers{fmt::format("\"buffer\":{}", text)}
                                              : value_flag_members(text, buffers);
  members.push_back(json_string_member("name", name));
  return fmt::format("{{{}}}", join(members, ","));
}

/// A sparse matrix's index buffers may be passed before the argument whose file defines them.
bool may_name_a_later_buffer(std::string_view text, const BufferSpecs& buffers) {
  const std::string_view name = trim(text.substr(0, text.find('+')));
  return name.find_first_of("=:[@{.") == std::string_view::npos && !buffers.has(name);
}

ArgumentSpec read_argument_flag(const std::string& text, std::size_t position,
                                BufferSpecs& buffers) {
  const std::string place = fmt::format("--arg '{}'", excerpt(text));
  std::string json;
  try {
    json = argument_flag_as_json(text, buffers);
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
  const JsonText parsed(json, place, JsonText::Places::NameOnly);
  return read_argument_spec(parsed.root(), position, buffers);
}

/// Calls `read(node)` on a flag's value as a JSON string.
template <typename Read>
auto read_flag_value(std::string_view flag, const std::string& value, const Read& read) {
  if (value.empty()) {
    throw InputError("{} is missing", flag);
  }
  return read(JsonText(json_quoted(value), std::string(flag), JsonText::Places::NameOnly).root());
}

}  // namespace

Dim3 grid_from_flag(const std::string& text) {
  return read_flag_value("--grid", text, read_grid_size);
}

Spec spec_from_flags(const SpecFlags& flags) {
  LaunchSpec launch{.place = flags.source.string(), .kernel = flags.kernel};
  launch.shape.grid = grid_from_flag(flags.grid);
  launch.shape.block = read_flag_value("--block", flags.block, read_block_size);
  if (!flags.shared_bytes.empty()) {
    launch.shape.shared_bytes =
        read_flag_value("--shared-bytes", flags.shared_bytes, read_shared_bytes);
  }
  BufferSpecs buffers({});
  std::map<std::size_t, ArgumentSpec> arguments;
  for (const bool is_last_try : {false, true}) {
    for (std::size_t i = 0; i < flags.arguments.size(); ++i) {
      const std::string& text = flags.arguments[i];
      if (!arguments.contains(i) && (is_last_try || !may_name_a_later_buffer(text, buffers))) {
        arguments[i] = read_argument_flag(text, i, buffers);
      }
    }
  }
  for (auto& [position, argument] : arguments) {
    launch.arguments.push_back(std::move(argument));
  }
  return {.source = flags.source,
          .folder = ".",
          .buffers = buffers.all(),
          .launches = {std::move(launch)}};
}

}  // namespace ptxstep
