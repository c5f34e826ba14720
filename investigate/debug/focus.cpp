// The commands that choose a thread and a frame.

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::debug {
namespace {

/// Warps and blocks take turns on the CPU, so the chosen thread may not be running now. Moves in
/// time to when that thread first reaches the instruction that the old focus is at.
void travel_to(Context& context, const ThreadId& chosen) {
  const std::optional<std::uint32_t> here = context.thread().instruction();
  const std::size_t frame = context.frame;
  const Time origin = context.timeline.now();
  SearchResult result = go_to_beginning(context, chosen);
  if (result.end != SearchResult::End::Hit) {
    report_stop(context, result, false);
    throw InputError("{} was not reached", context.describe(chosen));
  }
  context.focus = chosen;
  context.frame = 0;
  const Time beginning = context.timeline.now();
  if (here) {
    result = search_forwards(
        context.timeline,
        {.thread = chosen,
         .is_for_thread_alone = true,
         .goal = [&](const ThreadView& thread) { return thread.instruction() == here; },
         .includes_now = true},
        {context.waiter.interrupt, context.waiter.timeout_seconds, nullptr});
  }
  if (result.end == SearchResult::End::Hit) {
    context.frame = here && frame < context.code.at(*here).places.size() ? frame : 0;
  } else if (result.end == SearchResult::End::Exited || result.end == SearchResult::End::Finished) {
    context.say(fmt::format("That thread never comes to ptx:{}, so this is where it begins.",
                            context.code.at(*here).ptx_line));
    context.timeline.seek(beginning);
  } else {
    report_stop(context, result, false);
    return;
  }
  report_place(context, context.timeline.now() < origin ? "Went back" : "Went forwards", false);
}

void choose(Context& context, const ThreadId& chosen) {
  context.was_chosen = !context.has_run;
  const ThreadState state = ThreadView(context.timeline, chosen).state();
  const bool is_in_this_warp =
      !context.timeline.has_finished() && context.timeline.event().is_in_warp_of(chosen);
  if (!is_in_this_warp && (state == ThreadState::NotBegun || state == ThreadState::Exited)) {
    travel_to(context, chosen);
    return;
  }
  const std::optional<std::uint32_t> here = context.thread().instruction();
  context.focus = chosen;
  if (context.thread().instruction() != here || context.visible_stack().empty()) {
    context.frame = 0;
  }
  report_place(context, "", false);
}

bool is_coordinate_name(std::string_view word) {
  return is_among(word, {"block", "thread", "warp", "lane"});
}

/// Moves the focus to coordinates such as "block 3 thread (5, 1)".
void choose_by_coordinates(Context& context, std::string_view text) {
  ThreadId chosen = context.focus;
  bool is_given = false;
  while (!text.empty()) {
    const std::string_view name = take_word(text);
    if (!is_coordinate_name(name)) {
      throw InputError("expected block, thread, warp or lane, not '{}'", excerpt(name));
    }
    std::string value;
    for (std::string_view rest = text; !rest.empty() && !is_coordinate_name(take_word(rest));) {
      const bool is_joined = value.empty() || contains("(,", value.substr(value.size() - 1)) ||
                             contains(",)", text.substr(0, 1));
      value += (is_joined ? "" : ",") + std::string(take_word(text));
    }
    if (value.empty()) {
      continue;
    }
    is_given = true;
    if (name == "block") {
      chosen.block = parse_block(context, value);
    } else if (name == "thread") {
      chosen.number = parse_thread(context, value);
    } else {
      const std::uint64_t number = parse_unsigned(value).value_or(UINT64_MAX);
      const std::uint64_t thread = name == "warp" ? number * ptx::warp_size + chosen.lane()
                                                  : chosen.in_lane(0).number + number;
      if (number >= ptx::warp_size || thread >= context.launch.shape.block.volume()) {
        throw InputError("there is no {} {} here", name, value);
      }
      chosen.number = static_cast<std::uint32_t>(thread);
    }
  }
  if (is_given) {
    choose(context, chosen);
  } else {
    context.say(fmt::format("{}: warp {}, lane {}", context.describe(chosen), chosen.warp(),
                            chosen.lane()));
  }
}

Stack whole_stack(const Context& context) {
  Stack stack = context.thread().stack();
  if (stack.empty()) {
    throw InputError("{} is not running, so it has no frames", context.describe(context.focus));
  }
  return stack;
}

std::string frame_line(const Context& context, const Stack& stack, std::size_t number) {
  const Frame& frame = stack[stack.size() - 1 - number];
  const bool is_inlined =
      frame.place != nullptr && frame.place != context.code.at(frame.instruction).places.data();
  return fmt::format("#{:<2} {}{}", number, context.describe(frame),
                     is_inlined ? " (inlined)" : "");
}

void backtrace(Context& context, const Request& request) {
  const Stack stack = whole_stack(context);
  const std::uint64_t maximum = parse_count(request.text == "full" ? "" : request.text, 100);
  for (std::size_t number = 0; number < std::min<std::uint64_t>(stack.size(), maximum); ++number) {
    context.say(frame_line(context, stack, number));
  }
  if (stack.size() > maximum) {
    context.say(fmt::format("and {} more", stack.size() - maximum));
  }
}

void select_frame(Context& context, std::uint64_t number) {
  const Stack stack = whole_stack(context);
  if (number >= stack.size()) {
    throw InputError("there is no such frame: the thread has {}", counted(stack.size(), "frame"));
  }
  context.frame = number;
  context.listed = {};
  context.say(frame_line(context, stack, number));
  context.show_lines(context.visible_stack().back(), false);
}

std::string describe_state(const Context& context, const ThreadView& thread) {
  const ThreadState state = thread.state();
  if (state == ThreadState::NotBegun || state == ThreadState::Exited) {
    return state == ThreadState::Exited ? "exited" : "not begun";
  }
  const Frame frame = context.frame_at(*thread.instruction());
  std::string_view word = context.timeline.event().includes(thread.id()) ? "running" : "ready";
  if (state != ThreadState::Ready) {
    word = state == ThreadState::AtBarrier ? "at a barrier" : "waiting for other lanes";
  }
  return fmt::format("{}, {}{}", word, context.describe(frame),
                     frame.place != nullptr
                         ? fmt::format(" (ptx:{})", context.code.at(frame.instruction).ptx_line)
                         : "");
}

}  // namespace

void show_threads(Context& context, const Request& /*request*/) {
  const LaunchShape& shape = context.launch.shape;
  std::vector<std::pair<std::string, std::vector<std::uint32_t>>> groups;
  for (std::uint32_t number = 0; number < shape.block.volume(); ++number) {
    const std::string state =
        describe_state(context, ThreadView(context.timeline, {context.focus.block, number}));
    const auto same = std::ranges::find(groups, state, [](auto& group) { return group.first; });
    (same != groups.end() ? *same : groups.emplace_back(state, std::vector<std::uint32_t>{}))
        .second.push_back(number);
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(groups.size());
  for (const auto& [state, numbers] : groups) {
    rows.push_back({std::ranges::count(numbers, context.focus.number) != 0 ? "*" : "",
                    (numbers.size() == 1 ? "thread " : "threads ") + describe_numbers(numbers),
                    state});
  }
  context.say(
      fmt::format("Block {} of a grid of {}, with threads {}:", to_string(context.focus.block),
                  to_string(shape.grid), to_string(shape.block)));
  context.say(format_table(rows, ""));
}

void show_place(Context& context, const Request& /*request*/) {
  const Stack stack = whole_stack(context);
  context.say(fmt::format("{}, after {} of the launch's warps", context.describe(context.focus),
                          counted(context.timeline.now(), "instruction")));
  context.say(frame_line(context, stack, context.frame));
  context.show_lines(context.visible_stack().back(), true);
}

Commands focus_commands() {
  return {
      {"block", "[X[,Y[,Z]]]", "choose a block, moving in time if it is not running",
       [](Context& c, const Request& r) {
         choose_by_coordinates(c, fmt::format("block {}", r.text));
       }},
      {"thread t", "[X[,Y[,Z]]]", "choose a thread of the block, likewise",
       [](Context& c, const Request& r) {
         choose_by_coordinates(c, fmt::format("thread {}", r.text));
       }},
      {"warp", "[N]", "choose the same lane of another warp",
       [](Context& c, const Request& r) {
         choose_by_coordinates(c, fmt::format("warp {}", r.text));
       }},
      {"lane", "[N]", "choose another lane of the warp",
       [](Context& c, const Request& r) {
         choose_by_coordinates(c, fmt::format("lane {}", r.text));
       }},
      {"cuda", "block B thread T", "choose several of those at once",
       [](Context& c, const Request& r) { choose_by_coordinates(c, r.text); }},
      {"backtrace bt where", "[N]", "list the thread's calls, inlined ones too", backtrace},
      {"frame f", "[N]", "select one of them",
       [](Context& c, const Request& r) {
         select_frame(c, r.text.empty() ? c.frame : parse_unsigned(r.text).value_or(UINT64_MAX));
       }},
      {"up", "[N]", "select the caller",
       [](Context& c, const Request& r) { select_frame(c, c.frame + parse_count(r.text, 1)); },
       Command::Repeat::Whole},
      {"down", "[N]", "select the callee",
       [](Context& c, const Request& r) { select_frame(c, c.frame - parse_count(r.text, 1)); },
       Command::Repeat::Whole},
  };
}

}  // namespace ptxstep::debug
