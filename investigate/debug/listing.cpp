// The commands that show source and PTX.

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"

namespace ptxstep::debug {
namespace {

constexpr std::uint32_t listed_at_once = 10;

ListedLines lines_around(const Listing& listing, std::uint32_t line) {
  const std::uint32_t first = std::max(line, listed_at_once / 2 + 1) - listed_at_once / 2;
  return {&listing, first, first + listed_at_once - 1};
}

/// Resolves a location to a single line. Unlike a breakpoint's line, it need not have code.
ListedLines line_named(const Context& context, std::string_view location) {
  const std::size_t colon = location.rfind(':');
  const std::string_view file = colon == std::string_view::npos ? "" : location.substr(0, colon);
  if (const auto number = parse_unsigned(location.substr(colon + 1))) {
    const auto line = static_cast<std::uint32_t>(std::min<std::uint64_t>(*number, INT32_MAX));
    if (file == "ptx" || file.ends_with(".ptx") || !context.code.has_source_lines()) {
      return {&context.sources.ptx(), line, line};
    }
    return {&context.sources.files().at(file.empty() ? current_file(context)
                                                     : context.sources.find_file(file)),
            line, line};
  }
  const Stack stack = context.visible_stack();
  Frame frame = stack.empty() ? context.frame_at(0) : stack.back();
  if (!location.empty()) {
    frame = context.frame_at(breakpoint_at(context, location).sites.front().instruction);
  }
  if (frame.place == nullptr) {
    const std::uint32_t line = context.code.at(frame.instruction).ptx_line;
    return {&context.sources.ptx(), line, line};
  }
  return {&context.sources.files().at(frame.place->file), frame.place->line, frame.place->line};
}

/// Resolves a line or a range of lines, such as "12" or "12,20".
ListedLines lines_named(const Context& context, std::string_view text) {
  const std::size_t comma = text.find(',');
  ListedLines lines = line_named(context, trim(text.substr(0, comma)));
  if (comma != std::string_view::npos) {
    lines.last = static_cast<std::uint32_t>(std::min<std::uint64_t>(
        parse_count(trim(text.substr(comma + 1)), lines.first + listed_at_once - 1), INT32_MAX));
  }
  return lines;
}

void list_lines(Context& context, const Request& request) {
  ListedLines lines = context.listed;
  if (lines.listing != nullptr && request.text.empty()) {
    lines = {lines.listing, lines.last + 1, lines.last + listed_at_once};
  } else if (lines.listing != nullptr && request.text == "-") {
    lines = {lines.listing, std::max(lines.first, listed_at_once + 1) - listed_at_once,
             std::max(lines.first, 2U) - 1};
  } else {
    lines = lines_named(context, is_among(request.text, {"-", "."}) ? "" : request.text);
    lines = contains(request.text, ",") ? lines : lines_around(*lines.listing, lines.first);
  }
  const Listing& listing = *lines.listing;
  if (listing.lines.empty()) {
    throw InputError("the snapshot does not hold {}: give it with --source, or use `disassemble`",
                     listing.name);
  }
  if (lines.first > listing.lines.size()) {
    throw InputError("{} has only {}", listing.name, counted(listing.lines.size(), "line"));
  }
  for (std::uint32_t number = std::max(lines.first, 1U);
       number <= std::min<std::size_t>(lines.last, listing.lines.size()); ++number) {
    context.say(trim(fmt::format("{:<7} {}", number, listing.line(number))));
  }
  context.listed = lines;
}

/// Prints the instructions that `is_shown` selects, with their labels, under their source lines.
void show_instructions(const Context& context, const std::function<bool(std::uint32_t)>& is_shown) {
  std::map<std::pair<std::uint32_t, std::uint32_t>, Frame> in_order;
  for (std::uint32_t i = 0; i < context.code.instructions().size(); ++i) {
    if (is_shown(i)) {
      in_order[{context.code.at(i).ptx_line, i}] = context.frame_at(i);
    }
  }
  if (in_order.empty()) {
    throw InputError("the kernel has no instructions there");
  }
  const SourcePlace* last_place = nullptr;
  const auto current = context.scope().instruction;
  for (const auto& [order, frame] : in_order) {
    if (frame.place != nullptr && (last_place == nullptr || *last_place != *frame.place)) {
      context.say(context.source_line(*frame.place));
    }
    last_place = frame.place;
    for (std::uint32_t line = order.first - 1; line > 0; --line) {
      const std::string_view text = trim(context.sources.ptx().line(line));
      if (text.ends_with(':') && !text.starts_with("//")) {
        context.say(fmt::format("   {}", text));
      } else if (!text.empty() && !text.starts_with('.') && !text.starts_with("//")) {
        break;
      }
    }
    context.say(context.ptx_line(frame.instruction, frame.instruction == current));
  }
}

void disassemble(Context& context, const Request& request) {
  const CodeMap& code = context.code;
  if (request.text.empty()) {
    constexpr std::uint32_t reach = 40;
    const std::uint32_t here = context.scope().instruction.value_or(0);
    show_instructions(context, [&](std::uint32_t i) {
      return code.at(i).function == code.at(here).function && i + reach >= here &&
             i <= here + reach;
    });
    return;
  }
  if (!contains(request.text, ",") &&
      !parse_unsigned(request.text.substr(request.text.rfind(':') + 1))) {
    const std::uint32_t first = breakpoint_at(context, request.text).sites.front().instruction;
    show_instructions(
        context, [&](std::uint32_t i) { return code.at(i).function == code.at(first).function; });
    return;
  }
  const ListedLines lines = lines_named(context, request.text);
  const auto is_listed = [&](const Listing& listing, std::uint32_t line) {
    return &listing == lines.listing && lines.first <= line && line <= lines.last;
  };
  show_instructions(context, [&](std::uint32_t i) {
    return is_listed(context.sources.ptx(), code.at(i).ptx_line) ||
           std::ranges::any_of(code.at(i).places, [&](const SourcePlace& place) {
             return is_listed(context.sources.files().at(place.file), place.line);
           });
  });
}

}  // namespace

Commands listing_commands() {
  return {
      {"list l", "[PLACE[,LAST]]", "show source, or PTX as written with ptx:LINE", list_lines,
       Command::Repeat::WithoutText},
      {"disassemble disas", "[PLACE[,LAST]]",
       "show the instructions around the thread's, or those of lines or a function", disassemble}};
}

}  // namespace ptxstep::debug
