// The commands that run a launch, forwards and backwards.

#include "base/text.hpp"
#include "investigate/debug/commands.hpp"

namespace ptxstep::debug {
namespace {

using Goal = std::function<bool(const ThreadView&)>;

enum class Direction : std::uint8_t { Forwards, Backwards };
enum class Calls : std::uint8_t { Enter, PassOver };

bool anywhere(const ThreadView& /*thread*/) { return true; }

bool met_goal(const SearchResult& result) {
  return result.end == SearchResult::End::Hit &&
         std::ranges::count(result.hits, nullptr, &Hit::point) == std::ssize(result.hits);
}

Query with_enabled_points(Context& context) {
  Query query{.thread = context.focus};
  for (StopPoint& point : context.points) {
    if (point.is_enabled) {
      query.points.push_back(&point);
    }
  }
  return query;
}

/// A query that steps the thread in focus. Other threads run as needed, and hit no stop points.
Query for_focus(Context& context, Goal goal) {
  Query query = with_enabled_points(context);
  query.is_for_thread_alone = true;
  query.goal = std::move(goal);
  query.earliest = context.thread().block_start();
  return query;
}

SearchResult go_forwards(Context& context, const Query& query) {
  if (context.timeline.has_finished()) {
    throw InputError("the launch has finished: go backwards, or `run` it again");
  }
  context.has_run = true;
  return search_forwards(context.timeline, query, context.waiter);
}

SearchResult go_backwards(Context& context, const Query& query) {
  context.has_run = true;
  SearchResult result = search_backwards(context.timeline, query, context.waiter);
  if (result.end == SearchResult::End::Hit) {
    context.timeline.seek(result.hits.front().time);
  } else if (result.end == SearchResult::End::NoHistory && query.is_for_thread_alone) {
    go_to_beginning(context, query.thread);
  } else if (result.end == SearchResult::End::NoHistory) {
    context.timeline.seek(0);
  }
  return result;
}

/// A thread that has exited cannot be stepped, so the focus moves to the one that runs next.
bool passes_focus_on(Context& context) {
  if (context.timeline.has_finished() || context.thread().state() != ThreadState::Exited) {
    return false;
  }
  context.focus = context.timeline.event().first_thread();
  report_place(context, "", false);
  return true;
}

/// Counts the frames, from the outermost, in which both stacks are at the same line.
std::size_t frames_in_common(const Stack& a, const Stack& b) {
  const auto is_alike = [](const Frame& x, const Frame& y) {
    return x.place != nullptr && y.place != nullptr ? *x.place == *y.place : x.place == y.place;
  };
  return static_cast<std::size_t>(std::ranges::mismatch(a, b, is_alike).in1 - a.begin());
}

bool is_on_line(const Stack& stack, const Stack& line, Calls calls) {
  return frames_in_common(stack, line) == line.size() &&
         (calls == Calls::PassOver || stack.size() == line.size());
}

/// Whether a step may stop here: the instruction has a source line and is not a parameter load.
bool is_at_statement(const ThreadView& thread) {
  const MappedInstruction& instruction = thread.timeline().code().at(*thread.instruction());
  return !instruction.places.empty() && !instruction.is_setup;
}

Goal off_line(const Stack& line, Calls calls) {
  return [line, calls](const ThreadView& thread) {
    return is_at_statement(thread) && !is_on_line(thread.stack(), line, calls);
  };
}

/// Hides inlined frames until only `count` frames are visible. An inlined call has no instruction
/// of its own, so hiding the callee is how the call's line is shown.
void show_frames(Context& context, std::size_t count) {
  const Stack stack = context.thread().stack();
  context.frame = 0;
  while (context.frame + count < stack.size() &&
         stack[stack.size() - context.frame - 2].instruction == stack.back().instruction) {
    ++context.frame;
  }
}

/// Reports the end of a step. If the thread is in the same function, prints only the new line.
void report_step(Context& context, const SearchResult& result, const Stack& from, bool with_ptx) {
  if (!met_goal(result)) {
    report_stop(context, result, with_ptx);
    return;
  }
  const Stack to = context.visible_stack();
  context.point_stopped_at = 0;
  if (to.size() != from.size() || frames_in_common(from, to) + 1 < to.size()) {
    report_place(context, "", with_ptx);
    return;
  }
  context.show_lines(to.back(), with_ptx);
  context.listed = {};
  show_displays(context, {});
}

template <Direction Way, Calls Policy>
void step_instructions(Context& context, const Request& request) {
  const std::uint64_t count = parse_count(request.text, 1);
  if (Way == Direction::Forwards && passes_focus_on(context)) {
    return;
  }
  const Stack from = context.visible_stack();
  Query query = for_focus(context, [depth = context.thread().call_depth()](const auto& thread) {
    return Policy == Calls::Enter || thread.call_depth() <= depth;
  });
  query.times = count;
  // A thread that is waiting for its turn has not yet reached the instruction that it is shown at.
  if (Way == Direction::Forwards && context.thread().state() == ThreadState::Ready &&
      !context.timeline.event().includes(context.focus)) {
    ++query.times;
  }
  const SearchResult result =
      Way == Direction::Forwards ? go_forwards(context, query) : go_backwards(context, query);
  context.frame = 0;
  report_step(context, result, from, true);
}

SearchResult to_next_line(Context& context, Calls calls) {
  const Stack line = context.visible_stack();
  const Stack whole = context.thread().stack();
  if (calls == Calls::Enter && context.frame != 0 &&
      line.back().instruction == whole.back().instruction) {
    --context.frame;
    return {};
  }
  const Goal goal = off_line(calls == Calls::Enter ? whole : line, calls);
  SearchResult result = go_forwards(context, for_focus(context, goal));
  show_frames(context, frames_in_common(line, context.thread().stack()) + 1);
  return result;
}

/// Goes back to the last statement that the thread ran, and then to where it entered that line.
SearchResult to_previous_line(Context& context, Calls calls) {
  const Stack from = context.visible_stack();
  SearchResult result = go_backwards(context, for_focus(context, is_at_statement));
  if (result.end != SearchResult::End::Hit) {
    return result;
  }
  Stack line = context.thread().stack();
  if (calls == Calls::PassOver) {
    line.resize(std::min(
        {line.size(), frames_in_common(from, line) + 1, std::max<std::size_t>(from.size(), 1)}));
  }
  if (met_goal(result)) {
    result = go_backwards(context, for_focus(context, off_line(line, calls)));
  }
  if (met_goal(result) || result.end == SearchResult::End::NoHistory) {
    const auto is_back = [&](const ThreadView& thread) {
      return is_at_statement(thread) && is_on_line(thread.stack(), line, calls);
    };
    result = search_forwards(context.timeline,
                             {.thread = context.focus, .goal = is_back, .includes_now = true}, {});
  }
  show_frames(context, line.size());
  return result;
}

void step_lines(Context& context, std::uint64_t count, Direction way, Calls calls) {
  if (way == Direction::Forwards && passes_focus_on(context)) {
    return;
  }
  const Stack from = context.visible_stack();
  SearchResult result;
  for (std::uint64_t i = 0; i < count && met_goal(result); ++i) {
    if (context.waiter.interrupt != nullptr && context.waiter.interrupt->exchange(false)) {
      result.end = SearchResult::End::Interrupted;
    } else {
      result = way == Direction::Forwards ? to_next_line(context, calls)
                                          : to_previous_line(context, calls);
    }
  }
  report_step(context, result, from, false);
}

template <Direction Way, Calls Policy>
void step(Context& context, const Request& request) {
  if (context.code.has_source_lines()) {
    step_lines(context, parse_count(request.text, 1), Way, Policy);
  } else {
    step_instructions<Way, Policy>(context, request);
  }
}

template <Direction Way>
void finish(Context& context, const Request& /*request*/) {
  Stack callers = context.visible_stack();
  if (callers.size() < 2) {
    throw InputError("the thread is in no call: the kernel is its outermost frame");
  }
  callers.pop_back();
  const Query query = for_focus(context, [&](const ThreadView& thread) {
    const Stack stack = thread.stack();
    return stack.size() <= callers.size() || frames_in_common(stack, callers) < callers.size();
  });
  const SearchResult result =
      Way == Direction::Forwards ? go_forwards(context, query) : go_backwards(context, query);
  show_frames(context, callers.size());
  report_step(context, result, {}, false);
}

void run_until(Context& context, const Request& request) {
  if (passes_focus_on(context)) {
    return;
  }
  const Stack line = context.visible_stack();
  if (request.text.empty() && (line.empty() || line.back().place == nullptr)) {
    step<Direction::Forwards, Calls::PassOver>(context, request);
    return;
  }
  Goal goal = [&](const ThreadView& thread) {
    const Stack stack = thread.stack();
    if (!is_at_statement(thread) || frames_in_common(stack, line) + 1 < line.size() ||
        stack.size() < line.size()) {
      return is_at_statement(thread);
    }
    const SourcePlace* place = stack[line.size() - 1].place;
    return place != nullptr && place->line > line.back().place->line;
  };
  StopPoint point;
  if (!request.text.empty()) {
    point = breakpoint_at(context, request.text);
    goal = [&](const ThreadView& thread) {
      return std::ranges::count(point.sites, thread.instruction(), &BreakSite::instruction) != 0;
    };
  }
  const SearchResult result = go_forwards(context, for_focus(context, goal));
  std::size_t shown = line.size();
  for (const BreakSite& site : met_goal(result) ? point.sites : std::vector<BreakSite>{}) {
    if (site.instruction == context.thread().instruction()) {
      shown = context.thread().stack().size() + site.level + 1 -
              std::max<std::size_t>(context.code.at(site.instruction).places.size(), 1);
    }
  }
  show_frames(context, shown);
  report_step(context, result, line, point.is_on_ptx);
}

template <Direction Way>
void resume(Context& context, const Request& request) {
  const std::uint64_t count = parse_count(request.text, 1);
  const auto stopped =
      std::ranges::find(context.points, context.point_stopped_at, &StopPoint::number);
  if (count > 1 && stopped == context.points.end()) {
    throw InputError(
        "a count skips hits of the current breakpoint, but the thread is not stopped at one");
  }
  if (count > 1) {
    stopped->hits_to_ignore = count - 1;
  }
  Query query = with_enabled_points(context);
  query.includes_now = Way == Direction::Forwards && !context.has_run;
  report_stop(
      context,
      Way == Direction::Forwards ? go_forwards(context, query) : go_backwards(context, query),
      false);
}

void rewind(Context& context, const Request& request) {
  if (!request.text.empty()) {
    throw InputError("a launch takes its arguments from the snapshot");
  }
  if (context.has_run || !context.was_chosen) {
    context.timeline.seek(0);
    context.focus = {.block = context.timeline.first_block()};
  }
  context.frame = 0;
  context.has_run = false;
  context.was_chosen = false;
  for (StopPoint& point : context.points) {
    point.hits = 0;
  }
}

void run_from_start(Context& context, const Request& request) {
  rewind(context, request);
  if (context.timeline.has_finished()) {
    report_stop(context, {.end = SearchResult::End::Finished}, false);
  } else {
    resume<Direction::Forwards>(context, {});
  }
}

void stop_at_start(Context& context, const Request& request) {
  rewind(context, request);
  context.has_run = true;
  report_place(context, "", false);
}

}  // namespace

SearchResult go_to_beginning(Context& context, const ThreadId& thread) {
  Timeline& timeline = context.timeline;
  Query query{.thread = thread, .goal = anywhere};
  if (ThreadView(timeline, thread).state() != ThreadState::NotBegun) {
    if (timeline.find_block(thread.block) == nullptr) {
      SearchResult last = search_backwards(timeline, query, context.waiter);
      if (last.end != SearchResult::End::Hit) {
        return last;
      }
      timeline.seek(last.hits.front().time);
    }
    timeline.seek(ThreadView(timeline, thread).block_start());
  }
  query.includes_now = true;
  Waiter quiet = context.waiter;
  quiet.print = nullptr;
  return search_forwards(timeline, query, quiet);
}

Commands motion_commands() {
  using enum Direction;
  using enum Calls;
  constexpr auto again = Command::Repeat::Whole;
  return {
      {"run r", "", "run the launch from its beginning", run_from_start},
      {"start starti", "", "go to the first instruction", stop_at_start},
      {"continue c cont fg", "[N]", "run on; N passes this breakpoint N-1 times", resume<Forwards>,
       again},
      {"step s", "[N]", "take the thread to its next line, into calls", step<Forwards, Enter>,
       again},
      {"next n", "[N]", "the same, over calls", step<Forwards, PassOver>, again},
      {"stepi si", "[N]", "run the thread's next instruction", step_instructions<Forwards, Enter>,
       again},
      {"nexti ni", "[N]", "the same, over calls", step_instructions<Forwards, PassOver>, again},
      {"finish fin", "", "take the thread out of the selected frame", finish<Forwards>, again},
      {"until u advance", "[PLACE]", "take the thread to a later line, or to that place", run_until,
       again},
      {"reverse-continue rc", "[N]", "go back to the last breakpoint or watched access",
       resume<Backwards>, again},
      {"reverse-step rs", "[N]", "go back to the start of the thread's last line",
       step<Backwards, Enter>, again},
      {"reverse-next rn", "[N]", "the same, over calls", step<Backwards, PassOver>, again},
      {"reverse-stepi rsi", "[N]", "undo the thread's last instruction",
       step_instructions<Backwards, Enter>, again},
      {"reverse-nexti rni", "[N]", "the same, over calls", step_instructions<Backwards, PassOver>,
       again},
      {"reverse-finish rf", "", "go back to the call of the selected frame", finish<Backwards>,
       again},
  };
}

}  // namespace ptxstep::debug
