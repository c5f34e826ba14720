// The commands that print values.

#include <sstream>

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "replay/buffers/buffer_lookup.hpp"
#include "replay/views/print.hpp"

namespace ptxstep::debug {
namespace {

constexpr std::string_view number_formats = "xduotcfa";

struct ValueFormat {
  char letter = 0;
  bool is_across_warp = false;
};

ValueFormat parse_value_format(std::string_view text) {
  ValueFormat format;
  for (const char letter : text) {
    if (letter != 'w' && number_formats.find(letter) == std::string_view::npos) {
      throw InputError("/{} is no format: they are x, d, u, o, t, c, f and a, and w for the warp",
                       excerpt(text));
    }
    format.is_across_warp |= letter == 'w';
    format.letter = letter == 'w' ? format.letter : letter;
  }
  return format;
}

Value element_at(const Value& array, std::uint64_t index) {
  return {.kind = Value::Kind::Element,
          .type = array.type,
          .bits = array.bits + index * size_of(array.type)};
}

/// Formats a value on one line, as gdb does.
std::string format_value(const Context& context, const Value& value, const ThreadView& thread,
                         char letter) {
  if (value.kind != Value::Kind::Array) {
    return context.symbols.format(loaded(value, thread), letter);
  }
  const std::uint64_t shown = std::min<std::uint64_t>(value.count, context.prints_all ? mib : 200);
  std::vector<std::string> elements;
  elements.reserve(shown);
  for (std::uint64_t i = 0; i < shown; ++i) {
    elements.push_back(format_value(context, element_at(value, i), thread, letter));
  }
  return fmt::format("{{{}{}}}", join(elements, ", "), shown < value.count ? "..." : "");
}

Blob contents_of(const Context& context, const Value& array) {
  const std::uint64_t size = array.count * size_of(array.type);
  if (ptx::space_at(array.bits) == ptx::Space::Global) {
    const ptx::MappedRegion* region = context.timeline.memory().find(array.bits);
    if (region != nullptr && fits_within(array.bits - region->address(), size, region->size())) {
      return region->contents().slice(array.bits - region->address(), size);
    }
  }
  return Blob::generate(size, [&](std::uint64_t offset, MutableByteSpan page) {
    context.thread().read(array.bits + offset, page);
  });
}

View own_view_of(const Context& context, const Value& array) {
  View view = plain_view(array.type);
  const auto place = context.symbols.buffer_at(array.bits);
  if (array.inner[0] != 0) {
    view.kind = ViewKind::RowMajor;
    view.rows = array.count / array.stride();
    view.columns = view.pitch = array.stride();
  } else if (place && place->offset == 0 && context.symbols.view_at(*place).type == array.type &&
             array.count == context.launch.buffers[place->buffer].size() / size_of(array.type)) {
    view = context.symbols.view_at(*place);
  }
  return view;
}

BoundView bind_view(const Context& context, const Value& array, std::string_view name,
                    const View& view) {
  const BufferLookup index_buffers = [&](std::string_view wanted) -> std::optional<Buffer> {
    const auto place = find_named_buffer(context.launch, wanted);
    if (!place) {
      return std::nullopt;
    }
    Buffer buffer = context.launch.buffers[place->buffer];
    buffer.contents = contents_of(context, {.type = ElementType::U8,
                                            .bits = buffer.address.value + place->offset,
                                            .count = buffer.size() - place->offset});
    return buffer;
  };
  return {view, std::string(name), contents_of(context, array), index_buffers};
}

void print_through_view(const Context& context, Value array, std::string_view name,
                        std::string_view shape) {
  if (array.kind != Value::Kind::Array) {
    // Treat a pointer as an array that extends to the end of its buffer.
    const Value number = loaded(array, context.thread());
    array = number.is_address() ? number : context.symbols.pointer_to(whole_number(number));
    const ptx::MappedRegion* region = context.timeline.memory().find(array.bits);
    if (region == nullptr) {
      throw InputError("'{}' is not an array, and does not point into a buffer", name);
    }
    array.count = (region->address() + region->size() - array.bits) / size_of(array.type);
  }
  const View view = shape.empty() ? own_view_of(context, array) : parse_view(shape);
  std::ostringstream text;
  print_view(text, bind_view(context, array, name, view), PrintFormat::Text,
             {.all = context.prints_all});
  context.say(text.str());
}

/// Tabulates an expression for each lane of the warp. Lanes with the same value share a row.
std::string format_lanes(const Context& context, const Expression& expression, char letter) {
  std::vector<std::pair<std::string, std::vector<std::uint32_t>>> groups;
  const auto instruction = context.scope().instruction;
  for (unsigned lane = 0; lane < ptx::warp_size; ++lane) {
    const ThreadId id = context.focus.in_lane(lane);
    if (id.number >= context.launch.shape.block.volume()) {
      break;
    }
    const Scope scope{ThreadView(context.timeline, id), instruction};
    std::string text;
    try {
      text = format_value(context, expression(scope), scope.thread, letter);
    } catch (const InputError& error) {
      text = fmt::format("<{}>", error.what());
    }
    const auto same = std::ranges::find(groups, text, [](auto& group) { return group.first; });
    (same != groups.end() ? *same : groups.emplace_back(text, std::vector<std::uint32_t>{}))
        .second.push_back(lane);
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(groups.size());
  for (const auto& [text, lanes] : groups) {
    rows.push_back({(lanes.size() == 1 ? "lane " : "lanes ") + describe_numbers(lanes), text});
  }
  return format_table(rows);
}

/// Throws InputError if a deeper, recursive call has reused the selected frame's registers.
void check_frame_is_readable(const Context& context) {
  const Stack stack = context.thread().stack();
  for (std::size_t i = stack.size() - context.frame; i < stack.size(); ++i) {
    const MappedInstruction& inner = context.code.at(stack[i].instruction);
    const bool is_call = stack[i].place == nullptr || stack[i].place == inner.places.data();
    if (is_call && inner.function == context.code.at(*context.scope().instruction).function) {
      throw InputError(
          "a deeper call of this function is using its registers: `finish` that call first");
    }
  }
}

/// Formats a struct parameter or a built-in vector such as threadIdx. Empty for any other name.
std::string format_members(const Context& context, std::string_view name, char letter) {
  std::vector<std::string> members;
  for (const std::string& member : context.symbols.all_names()) {
    if (member.size() > name.size() && member.starts_with(name) &&
        contains(".+", member.substr(name.size(), 1)) &&
        context.launch.find_buffer(member) == nullptr) {
      const Value value = context.symbols.find(member)(context.scope());
      members.push_back(
          fmt::format("{} = {}", member.substr(name.size() + (member[name.size()] == '.' ? 1 : 0)),
                      context.symbols.format(value, letter)));
    }
  }
  return members.empty() ? "" : fmt::format("{{{}}}", join(members, ", "));
}

/// `label` is printed before a one-line value. If it is empty, the value joins the value history.
void print_expression(Context& context, const Request& request, std::string_view label) {
  const ValueFormat format = parse_value_format(request.format);
  const std::size_t as = request.text.find(" as ");
  const std::string_view text = request.text.empty() ? "$" : trim(request.text.substr(0, as));
  const std::string_view view =
      as == std::string_view::npos ? "" : trim(request.text.substr(as + 4));
  const auto show = [&](const Value& value, const std::string& shown) {
    context.say(label.empty() ? fmt::format("${} = {}", context.symbols.remember(value), shown)
                              : fmt::format("{} = {}", label, shown));
  };
  if (const std::string members = format_members(context, text, format.letter);
      !members.empty() && !format.is_across_warp) {
    show({.kind = Value::Kind::Unwritten}, members);
    return;
  }
  const Expression expression = context.parse(text);
  if (contains(text, "%")) {
    check_frame_is_readable(context);
  }
  if (format.is_across_warp) {
    context.say(fmt::format("{} in warp {} of block {}:\n{}", text, context.focus.warp(),
                            to_string(context.focus.block),
                            format_lanes(context, expression, format.letter)));
    return;
  }
  const Value value = evaluate(expression, context.scope());
  const bool is_whole_array = value.kind == Value::Kind::Array && format.letter == 0 &&
                              (!contains(text, "@") || size_of(value.type) > 8);
  if (is_whole_array || !view.empty()) {
    print_through_view(context, value, text, view);
    return;
  }
  show(value, format_value(context, value, context.thread(), format.letter));
}

void print_lanes(Context& context, const Request& request) {
  print_expression(context, {std::string(request.format) + "w", request.text}, "");
}

void choose_view(Context& context, const Request& request) {
  std::string_view view = request.text;
  const std::string_view name = take_word(view);
  const Value array = context.parse(name)(context.scope());
  print_through_view(context, array, name, view);
  if (const auto place = context.symbols.buffer_at(array.bits);
      place && place->offset == 0 && !view.empty()) {
    context.symbols.set_view(place->buffer, parse_view(view));
  }
}

void examine(Context& context, const Request& request) {
  const std::size_t digits =
      std::min(request.format.find_first_not_of("0123456789"), request.format.size());
  const std::uint64_t count = parse_count(request.format.substr(0, digits), 1);
  if (request.format.substr(digits) == "i") {
    const std::uint32_t first =
        breakpoint_at(context, request.text == "$pc" ? "" : request.text).sites[0].instruction;
    for (std::uint32_t i = first; i - first < count && i < context.code.instructions().size();
         ++i) {
      context.say(context.ptx_line(i, i == context.thread().instruction()));
    }
    return;
  }
  if (request.text.empty() && !context.next_examined) {
    throw InputError("give an address, as in x/4f &y[8]");
  }
  Value at = request.text.empty() ? *context.next_examined
                                  : evaluate(context.parse(request.text), context.scope());
  at = at.is_address() ? at : context.symbols.pointer_to(whole_number(at));
  char letter = 0;
  for (const char each : request.format.substr(digits)) {
    constexpr std::array units{ElementType::I8, ElementType::I16, ElementType::I32,
                               ElementType::I64};
    if (const std::size_t unit = std::string_view("bhwg").find(each); unit < units.size()) {
      at.type = size_of(at.type) == size_of(units.at(unit)) ? at.type : units.at(unit);
    } else {
      letter = parse_value_format({&each, 1}).letter;
    }
  }
  const std::uint64_t per_row = size_of(at.type) < 4 ? 8 : 16 / size_of(at.type);
  for (std::uint64_t first = 0; first < std::min(count, mib); first += per_row) {
    Value row = element_at(at, first);
    row.kind = Value::Kind::Pointer;
    std::string line = context.symbols.format(row, 0) + ":";
    for (std::uint64_t i = first; i < std::min(count, first + per_row); ++i) {
      line += "  " + format_value(context, element_at(at, i), context.thread(), letter);
    }
    context.say(line);
  }
  at.bits = element_at(at, count).bits;
  context.next_examined = at;
}

void show_display(Context& context, const Display& display) {
  const std::string label = fmt::format("{}: {}", display.number, display.text);
  try {
    if (display.format.ends_with('i')) {
      examine(context, {display.format, display.text});
    } else {
      print_expression(context, {display.format, display.text}, label);
    }
  } catch (const InputError& error) {
    context.say(fmt::format("{} = <{}>", label, error.what()));
  }
}

void add_display(Context& context, const Request& request) {
  if (request.text.empty()) {
    show_displays(context, request);
    return;
  }
  if (!request.format.ends_with('i') && format_members(context, request.text, 0).empty()) {
    parse_value_format(request.format);
    context.parse(request.text.substr(0, request.text.find(" as ")));
  }
  context.displays.push_back(
      {++context.last_display_number, std::string(request.text), std::string(request.format)});
  show_display(context, context.displays.back());
}

void remove_displays(Context& context, const Request& request) {
  if (request.text.empty()) {
    context.displays.clear();
  }
  for (std::string_view text = request.text; !text.empty();) {
    const std::uint64_t number = parse_count(take_word(text), 1);
    if (std::erase_if(context.displays, [&](auto& each) { return each.number == number; }) == 0) {
      throw InputError("there is no display {}", number);
    }
  }
}

std::vector<std::string> register_row(const Context& context, std::string name,
                                      const Value& value) {
  return {std::move(name), value.kind == Value::Kind::Unwritten ? "" : format_number(value, 'x'),
          context.symbols.format(value, 0)};
}

}  // namespace

void show_displays(Context& context, const Request& /*request*/) {
  for (const Display& display : context.displays) {
    show_display(context, display);
  }
}

void show_registers(Context& context, const Request& request) {
  check_frame_is_readable(context);
  const Scope scope = context.scope();
  for (std::string_view names = request.text; !names.empty();) {
    const std::string_view word = take_word(names);
    const std::string name = (contains("%$", word.substr(0, 1)) ? "" : "%") + std::string(word);
    const Expression expression = context.parse(name);
    context.say(format_table({register_row(context, name, evaluate(expression, scope))}, ""));
    context.say(format_lanes(context, expression, 0));
  }
  if (!request.text.empty()) {
    return;
  }
  std::vector<std::vector<std::string>> rows;
  std::uint64_t unwritten = 0;
  for (const Register& each : context.code.registers()) {
    if (each.function != context.code.at(scope.instruction.value_or(0)).function) {
      continue;
    }
    if (const Value value = value_of(each, scope.thread); value.kind != Value::Kind::Unwritten) {
      rows.push_back(register_row(context, each.name, value));
    } else {
      ++unwritten;
    }
  }
  context.say(format_table(rows, "") + counted(unwritten, "register") + " not written yet");
}

void show_parameters(Context& context, const Request& /*request*/) {
  for (const ParameterField& field : context.symbols.parameters()) {
    context.say(fmt::format(
        "{} = {}{}", field.name, field.value,
        field.target ? fmt::format(" <{}>", describe_target(context.launch, *field.target)) : ""));
  }
}

void show_memory(Context& context, const Request& /*request*/) {
  std::vector<std::vector<std::string>> rows;
  for (const NamedVariable& variable : context.symbols.variables()) {
    rows.push_back({variable.name, std::string(ptx::name_of(variable.use->space)),
                    to_string(own_view_of(context, variable.value)),
                    format_size(variable.value.count * size_of(variable.value.type))});
  }
  for (std::size_t i = 0; i < context.launch.buffers.size(); ++i) {
    if (const Buffer& buffer = context.launch.buffers[i];
        !buffer.is_variable() && buffer.bounds != Bounds::Margin) {
      rows.push_back({buffer.name, to_string(buffer.address),
                      to_string(context.symbols.view_at({.buffer = i})),
                      format_size(buffer.size())});
    }
  }
  context.say(rows.empty() ? "No buffers or variables." : format_table(rows, ""));
}

Commands data_commands() {
  return {
      {"print p inspect output", "[/FORMAT] EXPR [as VIEW]",
       "print a value or an array; the formats are x, d, u, o, t, c, f and a",
       [](Context& c, const Request& r) { print_expression(c, r, ""); }, Command::Repeat::Whole},
      {"lanes", "[/FORMAT] EXPR", "print it for each lane of the warp, as print/w does",
       print_lanes},
      {"view", "BUFFER [VIEW]", "print a buffer through a view, and keep that view", choose_view},
      {"x", "[/COUNT FORMAT UNIT] ADDRESS", "examine memory; the units are b, h, w and g", examine,
       Command::Repeat::WithoutText},
      {"display disp", "[/FORMAT] [EXPR]", "print it at every stop", add_display},
      {"undisplay", "[N...]", "stop that", remove_displays},
  };
}

}  // namespace ptxstep::debug
