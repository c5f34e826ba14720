// The commands for breakpoints and watchpoints, and for finding who wrote a value.

#include <bit>

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::debug {
namespace {

/// Truncates `text` before a keyword, and returns what followed the keyword.
std::optional<std::string_view> cut_at(std::string_view& text, std::string_view keyword) {
  for (std::string_view rest = text; !rest.empty(); take_word(rest)) {
    if (rest.starts_with(keyword) && contains(" \t(", rest.substr(keyword.size(), 1))) {
      text = trim(text.substr(0, static_cast<std::size_t>(rest.data() - text.data())));
      return trim(rest.substr(keyword.size()));
    }
  }
  return std::nullopt;
}

void set_condition(const Context& context, StopPoint& point, std::string_view text) {
  point.condition = text.empty() ? nullptr : context.parse(text);
  point.condition_text = text;
}

/// Adds a stop point. `make` receives the text without its `block`, `thread` and `if` clauses.
StopPoint& add_point(Context& context, std::string_view text,
                     const std::function<StopPoint(std::string_view)>& make) {
  const auto condition = cut_at(text, "if");
  if (condition && condition->empty()) {
    throw InputError("a condition is missing after 'if'");
  }
  auto block = cut_at(text, "block");
  auto thread = cut_at(text, "thread");
  if (block && !thread) {
    thread = cut_at(*block, "thread");
  }
  StopPoint point = make(text);
  set_condition(context, point, condition.value_or(""));
  point.block = block ? std::optional(parse_block(context, *block)) : std::nullopt;
  point.thread = thread ? std::optional(parse_thread(context, *thread)) : std::nullopt;
  point.number = ++context.last_point_number;
  return context.points.emplace_back(std::move(point));
}

template <bool IsTemporary>
void add_breakpoint(Context& context, const Request& request) {
  StopPoint& point = add_point(
      context, request.text, [&](std::string_view place) { return breakpoint_at(context, place); });
  point.is_temporary = IsTemporary;
  context.say(fmt::format(
      "{} {} at {}{}", IsTemporary ? "Temporary breakpoint" : "Breakpoint", point.number,
      point.what, point.sites.size() > 1 ? fmt::format(", in {} places", point.sites.size()) : ""));
}

/// Names what is watched, with its owner if it is a register, local memory or shared memory.
std::string describe_watched(const Context& context, const StopPoint& point) {
  const ptx::Space space = ptx::space_at(point.watched.range.begin);
  if (point.watched.source != nullptr || space == ptx::Space::Local) {
    return fmt::format("{} of {}", point.what, context.describe(point.watched.owner));
  }
  return space == ptx::Space::Shared
             ? fmt::format("{} of block {}", point.what, to_string(point.watched.owner.block))
             : point.what;
}

template <StopPoint::Kind Kind>
void add_watchpoint(Context& context, const Request& request) {
  std::string_view text = request.text;
  if (std::string_view rest = text; is_among(take_word(rest), {"-l", "-location"})) {
    text = rest;
  }
  const StopPoint& point = add_point(context, text, [&](std::string_view expression) {
    const Watched watched = watched_by(context, expression);
    if (watched.source != nullptr && Kind != StopPoint::Kind::Change) {
      throw InputError("only changes of a register can be watched: use `watch`");
    }
    return StopPoint{.kind = Kind, .what = std::string(expression), .watched = watched};
  });
  context.say(fmt::format("Watchpoint {}: {}", point.number, describe_watched(context, point)));
}

StopPoint& numbered_point(Context& context, std::string_view text) {
  const std::uint64_t number = parse_count(text, context.last_point_number);
  const auto found = std::ranges::find(context.points, number, &StopPoint::number);
  if (found == context.points.end()) {
    throw InputError("there is no breakpoint or watchpoint {}", number);
  }
  return *found;
}

/// Returns the points in a list such as "1 3-5", or all points if the text is empty.
std::vector<StopPoint*> numbered_points(Context& context, std::string_view text) {
  if (std::string_view rest = text; take_word(rest).starts_with('b')) {
    text = rest;
  }
  std::vector<StopPoint*> points;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  while (!text.empty()) {
    const std::vector<std::string_view> ends = split(take_word(text), '-');
    ranges.emplace_back(numbered_point(context, ends.front()).number,
                        parse_count(ends.back(), UINT32_MAX));
  }
  for (StopPoint& point : context.points) {
    if (ranges.empty() || std::ranges::any_of(ranges, [&](const auto& range) {
          return range.first <= point.number && point.number <= range.second;
        })) {
      points.push_back(&point);
    }
  }
  return points;
}

void delete_points(Context& context, const Request& request) {
  const std::vector<StopPoint*> chosen = numbered_points(context, request.text);
  context.points.remove_if([&](auto& point) { return std::ranges::count(chosen, &point) != 0; });
}

void clear_place(Context& context, const Request& request) {
  const std::uint32_t first = breakpoint_at(context, request.text).sites.front().instruction;
  if (context.points.remove_if([&](const StopPoint& point) {
        return std::ranges::count(point.sites, first, &BreakSite::instruction) != 0;
      }) == 0) {
    throw InputError("there is no breakpoint there");
  }
}

template <bool IsEnabled>
void enable_points(Context& context, const Request& request) {
  for (StopPoint* point : numbered_points(context, request.text)) {
    point->is_enabled = IsEnabled;
  }
}

void change_condition(Context& context, const Request& request) {
  std::string_view text = request.text;
  StopPoint& point = numbered_point(context, take_word(text));
  set_condition(context, point, text);
  if (text.empty()) {
    context.say(fmt::format("Breakpoint {} now has no condition.", point.number));
  }
}

void ignore_hits(Context& context, const Request& request) {
  std::string_view text = request.text;
  StopPoint& point = numbered_point(context, take_word(text));
  const auto count = parse_unsigned(text);
  if (!count) {
    throw InputError("give a breakpoint's number and then how many hits to ignore");
  }
  point.hits_to_ignore = *count;
  context.say(fmt::format("Will ignore the next {} of breakpoint {}.", counted(*count, "hit"),
                          point.number));
}

void collect_commands(Context& context, const Request& request) {
  context.collecting_commands = &numbered_point(context, request.text);
  context.collecting_commands->commands.clear();
}

void find_writer(Context& context, const Request& request) {
  std::string_view text = request.text;
  for (std::string_view rest = text;
       is_among(take_word(rest), {"last", "wrote"}) && !rest.empty();) {
    text = rest;
  }
  StopPoint point{.kind = StopPoint::Kind::Write,
                  .what = std::string(text),
                  .watched = watched_by(context, text)};
  const bool is_global = point.watched.source == nullptr &&
                         ptx::space_at(point.watched.range.begin) == ptx::Space::Global;
  const Time now = context.timeline.now();
  const SearchResult result =
      search_backwards(context.timeline,
                       {.points = {&point},
                        .thread = context.focus,
                        .earliest = is_global ? 0 : context.thread().block_start()},
                       context.waiter);
  context.timeline.seek(now);
  context.last_writer.reset();
  if (result.end == SearchResult::End::NoHistory) {
    context.say(fmt::format("Nothing in this launch has written {}{}.",
                            describe_watched(context, point),
                            is_global ? ": it is as the launch found it" : ""));
    return;
  }
  if (result.end != SearchResult::End::Hit) {
    throw InputError("the search was cut short");
  }
  const Hit& hit = result.hits.front();
  const Frame frame = context.frame_at(hit.instruction);
  context.say(fmt::format("{} = {} was written by {}, {}", name_of_touched(context, hit),
                          context.symbols.format(hit.after, 0), context.describe(hit.thread),
                          context.describe(frame)));
  if (const auto others = static_cast<unsigned>(std::popcount(hit.lanes) - 1); others != 0) {
    context.say(
        fmt::format("and by {} of its warp at the same time", counted(others, "other lane")));
  }
  if (frame.place != nullptr) {
    context.say(context.source_line(*frame.place));
  }
  context.say(context.ptx_line(hit.instruction, false));
  context.say(
      fmt::format("Old value = {}. `goto` goes there.", context.symbols.format(hit.before, 0)));
  context.last_writer = hit;
  context.last_writer->point = nullptr;
}

void go_to_writer(Context& context, const Request& request) {
  if (!request.text.empty()) {
    find_writer(context, request);
  } else if (!context.last_writer) {
    throw InputError("`goto` goes to the write that `who` has found, so run `who` first");
  }
  if (context.last_writer) {
    context.has_run = true;
    context.timeline.seek(context.last_writer->time);
    report_stop(context, {.hits = {*context.last_writer}}, true);
  }
}

std::string describe_limits(const Context& context, const StopPoint& point) {
  std::string text;
  if (point.block) {
    text += " block " + to_string(*point.block);
  }
  if (point.thread) {
    text += " thread " + to_string(position_in(context.launch.shape.block, *point.thread));
  }
  if (point.condition) {
    text += " if " + point.condition_text;
  }
  if (point.hits_to_ignore != 0) {
    text += fmt::format(", ignoring {}", counted(point.hits_to_ignore, "hit"));
  }
  return point.commands.empty() ? text : text + ", then " + join(point.commands, "; ");
}

}  // namespace

void show_points(Context& context, const Request& request) {
  constexpr std::array kinds{"break", "watch", "rwatch", "awatch"};
  std::vector<std::vector<std::string>> rows{{"Num", "Type", "Enabled", "Hits", "What"}};
  for (const StopPoint* point : numbered_points(context, request.text)) {
    const bool is_break = point->kind == StopPoint::Kind::Break;
    rows.push_back(
        {std::to_string(point->number),
         point->is_temporary ? "tbreak" : kinds.at(static_cast<std::size_t>(point->kind)),
         point->is_enabled ? "y" : "n", std::to_string(point->hits),
         (is_break ? point->what : describe_watched(context, *point)) +
             describe_limits(context, *point)});
  }
  context.say(rows.size() > 1 ? format_table(rows, "") : "No breakpoints or watchpoints.");
}

Commands point_commands() {
  using Kind = StopPoint::Kind;
  return {
      {"break b br", "[PLACE] [block B] [thread T] [if EXPR]",
       "stop at LINE, FILE:LINE, ptx:LINE, a function or a label", add_breakpoint<false>},
      {"tbreak tb", "[PLACE] ...", "the same, once", add_breakpoint<true>},
      {"watch wa", "EXPR [if EXPR]", "stop when a register, element, array or address changes",
       add_watchpoint<Kind::Change>},
      {"rwatch rw", "EXPR [if EXPR]", "stop when it is read", add_watchpoint<Kind::Read>},
      {"awatch aw", "EXPR [if EXPR]", "stop when it is read or written",
       add_watchpoint<Kind::Access>},
      {"condition cond", "N [EXPR]", "set or remove a condition", change_condition},
      {"ignore", "N COUNT", "pass the next hits", ignore_hits},
      {"commands", "[N]", "run the lines up to `end` at each hit", collect_commands},
      {"delete d", "[N...]", "remove these, or all", delete_points},
      {"clear", "[PLACE]", "remove those at a place", clear_place},
      {"disable dis disa", "[N...]", "turn these off, or all", enable_points<false>},
      {"enable en", "[N...]", "turn them on again", enable_points<true>},
      {"who who-wrote whowrote", "EXPR", "say who last wrote a register, element, array or address",
       find_writer},
      {"goto", "[EXPR]", "go to just before that write", go_to_writer},
  };
}

}  // namespace ptxstep::debug
