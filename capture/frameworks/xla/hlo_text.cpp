#include "capture/frameworks/xla/hlo_text.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t absent = std::string_view::npos;

/// The text between the first `open` and the next `close`.
std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  const std::size_t start = text.find(open);
  text.remove_prefix(start == absent ? text.size() : start + open.size());
  return text.substr(0, text.find(close));
}

std::optional<ElementType> element_type_in_hlo(std::string_view name) {
  if (name == "pred") {
    return ElementType::U8;
  }
  if (is_among(name, {"f8e4m3fn", "f8e5m2"})) {
    return name == "f8e5m2" ? ElementType::E5M2 : ElementType::E4M3;
  }
  return parse_element_type(name);
}

std::optional<std::vector<std::uint64_t>> numbers_in_hlo(std::string_view list) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view word : list.empty() ? decltype(split("", ','))() : split(list, ',')) {
    const std::optional<std::uint64_t> number = parse_unsigned(word);
    if (!number) {
      return std::nullopt;
    }
    numbers.push_back(*number);
  }
  return numbers;
}

/// Reads "f32[8,128]{1,0}". The layout lists the dimensions from the innermost outwards.
std::optional<Tensor> array_in_hlo(std::string_view text) {
  const auto type = element_type_in_hlo(text.substr(0, text.find('[')));
  const auto shape = numbers_in_hlo(between(text, "[", "]"));
  const auto layout = numbers_in_hlo(between(text, "{", "}"));
  if (!type || !shape || !layout || layout->size() != shape->size()) {
    return std::nullopt;
  }
  Tensor tensor{.type = *type, .shape = *shape};
  tensor.strides.resize(shape->size());
  std::uint64_t stride = 1;
  for (const std::uint64_t dimension : *layout) {
    if (dimension >= shape->size()) {
      return std::nullopt;
    }
    tensor.strides[dimension] = static_cast<std::int64_t>(stride);
    stride *= (*shape)[dimension];
  }
  return tensor;
}

/// The words of a list, which has a comment before every fifth.
std::vector<std::string_view> items_in_hlo(std::string_view list) {
  std::vector<std::string_view> items;
  for (std::string_view item : split(list, ' ')) {
    item.remove_prefix(contains(item, "*/") ? item.find("*/") + 2 : 0);
    item.remove_prefix(std::min(item.find_first_not_of("(%"), item.size()));
    item = item.substr(0, item.find_last_not_of(",)") + 1);
    if (!item.empty()) {
      items.push_back(item);
    }
  }
  return items;
}

std::string unescaped(std::string_view escaped) {
  std::string text(escaped);
  for (const auto& [entity, character] : {std::pair("&lt;", "<"), std::pair("&gt;", ">")}) {
    for (std::size_t at = 0; (at = text.find(entity)) != absent;) {
      text.replace(at, std::string_view(entity).size(), character);
    }
  }
  return text;
}

/// Reads "train.py:41:8[step] mul", in which all after the line is optional.
std::optional<HostLine> frame_in_hlo(std::string_view text) {
  for (std::size_t colon = text.find(':'); colon != absent; colon = text.find(':', colon + 1)) {
    const std::string_view rest = text.substr(colon + 1);
    if (const auto line = parse_unsigned(rest.substr(0, rest.find_first_of(":[ ")))) {
      return HostLine{unescaped(text.substr(0, colon)), static_cast<std::uint32_t>(*line),
                      unescaped(between(rest.substr(0, rest.find(' ')), "[", "]"))};
    }
  }
  return std::nullopt;
}

}  // namespace

std::string_view field_of_title(std::string_view title, std::string_view key) {
  title = between(title, "#", "#");
  const std::string start = fmt::format(",{}=", key);
  const std::size_t at = title.starts_with(start.substr(1)) ? 0 : title.find(start);
  title = at == absent ? "" : title.substr(title.find('=', at) + 1);
  // A name may hold commas, so only the key that follows it ends it.
  const bool is_name = key == "name" || key == "prefix";
  return title.substr(0, is_name ? title.find(",hlo_") : title.find(','));
}

std::vector<Tensor> tensors_of_fusion(std::string_view instruction, std::string_view called) {
  if (!contains(instruction, " fusion(") ||
      (contains(instruction, "kind=kCustom") && !contains(instruction, "__triton"))) {
    return {};
  }
  std::map<std::uint64_t, std::string_view> parameter_shapes;
  for (const std::string_view line : split(called, '\n')) {
    if (const auto number = parse_unsigned(between(line, " parameter(", ")"))) {
      parameter_shapes[*number] = between(line, " = ", " parameter(");
    }
  }
  const auto operands = items_in_hlo(between(instruction, " fusion(", ")"));
  const auto results = items_in_hlo(between(instruction, " = ", " fusion("));
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < operands.size() + results.size(); ++i) {
    const bool is_operand = i < operands.size();
    std::optional<Tensor> tensor =
        array_in_hlo(is_operand ? parameter_shapes[i] : results[i - operands.size()]);
    if (!tensor) {
      return {};
    }
    tensor->role = is_operand ? TensorRole::Input : TensorRole::Output;
    if (is_operand) {
      tensor->argument = operands[i];
    } else {
      tensor->argument = results.size() == 1 ? "out" : fmt::format("out[{}]", i - operands.size());
    }
    tensors.push_back(std::move(*tensor));
  }
  return tensors;
}

std::vector<HostLine> traced_stack(std::string_view common, std::string_view own) {
  std::vector<HostLine> frames;
  for (const std::string_view line : split(common, '\n')) {
    if (std::optional<HostLine> frame = frame_in_hlo(line)) {
      frames.push_back(std::move(*frame));
    }
  }
  const std::size_t shared = frames.size();
  for (const std::string_view line : split(own, '\n')) {
    // A frame's depth is written as dashes.
    const std::size_t depth = line.find_first_not_of('-');
    if (depth == 0 || depth == absent) {
      continue;
    }
    if (std::optional<HostLine> frame = frame_in_hlo(line.substr(depth + 1))) {
      frames.resize(std::min(frames.size(), shared + depth - 1));
      frames.push_back(std::move(*frame));
    }
  }
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace ptxstep
