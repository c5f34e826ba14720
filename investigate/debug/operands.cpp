// Parses the operands of commands: counts, threads and locations in the code.

#include <array>

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::debug {
namespace {

Dim3 parse_position(std::string_view text, const Dim3& size, std::string_view what,
                    std::string_view within) {
  const std::string bare = without(without(std::string(text), "("), ")");
  const std::vector<std::string_view> parts = split(bare, ',');
  std::array<std::uint64_t, 3> numbers{};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_unsigned(trim(parts[i]));
    if (!number || i == numbers.size()) {
      throw InputError("expected a {} such as 3 or 3,1,0, not '{}'", what, excerpt(text));
    }
    numbers.at(i) = *number;
  }
  if (parts.size() == 1 && numbers[0] < size.volume()) {
    return position_in(size, numbers[0]);
  }
  if (numbers[0] >= size.x || numbers[1] >= size.y || numbers[2] >= size.z) {
    throw InputError("there is no {} {} in a {} of {}", what, text, within, to_string(size));
  }
  return {static_cast<std::uint32_t>(numbers[0]), static_cast<std::uint32_t>(numbers[1]),
          static_cast<std::uint32_t>(numbers[2])};
}

std::optional<std::uint32_t> parse_line_number(std::string_view text) {
  const auto number = parse_unsigned(trim(text));
  return number ? std::optional(
                      static_cast<std::uint32_t>(std::min<std::uint64_t>(*number, INT32_MAX)))
                : std::nullopt;
}

StopPoint on_ptx_line(const Context& context, std::uint32_t line) {
  StopPoint point{.sites = context.code.sites_of_ptx_line(line), .is_on_ptx = true};
  if (point.sites.empty()) {
    throw InputError("the kernel has no instruction at or after PTX line {}", line);
  }
  const std::uint32_t instruction = point.sites.front().instruction;
  point.what = fmt::format("ptx:{}", context.code.at(instruction).ptx_line);
  if (const SourcePlace* place = context.frame_at(instruction).place) {
    point.what += fmt::format(" ({})", context.sources.describe(*place));
  }
  return point;
}

StopPoint on_source_line(const Context& context, std::uint64_t file, std::uint32_t line) {
  StopPoint point{.sites = context.code.sites_of_line(file, line)};
  if (point.sites.empty()) {
    throw InputError("the kernel has no code at or after line {} of {}", line,
                     context.sources.files().at(file).name);
  }
  const BreakSite& first = point.sites.front();
  point.what = context.sources.describe(context.code.at(first.instruction).places[first.level]);
  return point;
}

StopPoint on_name(const Context& context, std::string_view name) {
  const std::vector<std::string> symbols = context.code.function_symbols();
  StopPoint point{.what = std::string(name)};
  for (const std::string& symbol : KernelIndex(symbols).match(name)) {
    std::ranges::copy(context.code.sites_of_function(symbol), std::back_inserter(point.sites));
  }
  if (!point.sites.empty()) {
    return point;
  }
  const std::vector<std::string>& lines = context.sources.ptx().lines;
  const std::string label = fmt::format("{}:", name);
  for (std::uint32_t i = 0; i < lines.size(); ++i) {
    if (trim(lines[i]).starts_with(label)) {
      return on_ptx_line(context, i + 1);
    }
  }
  std::vector<std::string> names;
  std::ranges::transform(symbols, std::back_inserter(names), display_name);
  throw InputError("'{}' is no line, function or label of this kernel{}", excerpt(name),
                   did_you_mean(name, names));
}

}  // namespace

std::string_view take_word(std::string_view& text) {
  text = trim(text);
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trim(text.substr(word.size()));
  return word;
}

std::uint64_t parse_count(std::string_view text, std::uint64_t fallback) {
  const auto count = text.empty() ? fallback : parse_unsigned(text);
  if (!count || (*count == 0 && !text.empty()) || *count > INT64_MAX) {
    throw InputError("expected a number from 1 up, not '{}'", excerpt(text));
  }
  return *count;
}

std::string describe_numbers(const std::vector<std::uint32_t>& rising) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < rising.size(); first = ++last) {
    while (last + 1 < rising.size() && rising[last + 1] == rising[last] + 1) {
      ++last;
    }
    runs.push_back(first == last ? std::to_string(rising[first])
                                 : fmt::format("{}-{}", rising[first], rising[last]));
  }
  return join_at_most(runs, ",", 32);
}

Dim3 parse_block(const Context& context, std::string_view text) {
  return parse_position(text, context.launch.shape.grid, "block", "grid");
}

std::uint32_t parse_thread(const Context& context, std::string_view text) {
  const Dim3& size = context.launch.shape.block;
  const Dim3 position = parse_position(text, size, "thread", "block");
  return position.x + size.x * (position.y + size.y * position.z);
}

std::uint64_t current_file(const Context& context) {
  const Stack stack = context.visible_stack();
  for (std::size_t i = stack.size(); i-- > 0;) {
    if (stack[i].place != nullptr) {
      return stack[i].place->file;
    }
  }
  for (const MappedInstruction& instruction : context.code.instructions()) {
    if (!instruction.places.empty()) {
      return instruction.places.front().file;
    }
  }
  throw InputError("the kernel was compiled without line information");
}

StopPoint breakpoint_at(const Context& context, std::string_view location) {
  if (location.empty()) {
    const Stack stack = context.visible_stack();
    if (stack.empty()) {
      throw InputError("the thread is not at any line: name one");
    }
    return on_ptx_line(context, context.code.at(stack.back().instruction).ptx_line);
  }
  const std::size_t divider = location.find_last_of(":* ");
  const std::string_view file = trim(location.substr(0, divider));
  const auto line = parse_line_number(location.substr(divider + 1));
  if (!line) {
    return on_name(context, location);
  }
  // A bare number is a source line if there are any, as with Triton. Hand-written PTX has none.
  if (divider == std::string_view::npos) {
    return context.code.has_source_lines() ? on_source_line(context, current_file(context), *line)
                                           : on_ptx_line(context, *line);
  }
  if (const std::string lower = to_lower(file);
      file.empty() || is_among(lower, {"ptx", "*ptx"}) || lower.ends_with(".ptx")) {
    return on_ptx_line(context, *line);
  }
  return on_source_line(context, context.sources.find_file(file), *line);
}

Watched watched_by(const Context& context, std::string_view expression) {
  Value value = context.parse(expression)(context.scope());
  if (value.source != nullptr) {
    return {.source = value.source, .owner = context.focus};
  }
  if (value.kind == Value::Kind::Number && !value.is_stored && is_integer(value.type)) {
    value = context.symbols.pointer_to(whole_number(value));
  }
  if (!value.is_address() && value.kind != Value::Kind::Element) {
    throw InputError("'{}' is neither a register nor in memory", expression);
  }
  const std::uint64_t size = value.count * size_of(value.type);
  if (ptx::space_at(value.bits) == ptx::Space::Global) {
    const ptx::MappedRegion* region = context.timeline.memory().find(value.bits);
    if (region == nullptr || !fits_within(value.bits - region->address(), size, region->size())) {
      throw InputError("'{}', at {:#x}, is not within any buffer", expression, value.bits);
    }
  }
  return {.range = {value.bits, value.bits + size}, .type = value.type, .owner = context.focus};
}

}  // namespace ptxstep::debug
