// Says where a launch has stopped, and why.

#include "base/text.hpp"
#include "harness/launch/index_assert.hpp"
#include "investigate/debug/commands.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep::debug {
namespace {

std::string title_of(const StopPoint& point) {
  if (point.kind == StopPoint::Kind::Break) {
    return fmt::format("{} {}", point.is_temporary ? "Temporary breakpoint" : "Breakpoint",
                       point.number);
  }
  return fmt::format("Watchpoint {}", point.number);
}

void report_touch(const Context& context, const Hit& hit) {
  context.say(fmt::format("{}: {} is {} by {}, {}", title_of(*hit.point),
                          name_of_touched(context, hit), hit.is_write ? "written" : "read",
                          context.describe(hit.thread),
                          context.describe(context.frame_at(hit.instruction))));
  if (hit.is_write) {
    context.say("Old value = " + context.symbols.format(hit.before, 0));
  }
  context.say((hit.is_write ? "New value = " : "Value = ") + context.symbols.format(hit.after, 0));
}

void focus_on_event(Context& context) {
  if (!context.timeline.event().includes(context.focus) && context.timeline.event().lanes != 0) {
    context.focus = context.timeline.event().first_thread();
  }
}

void report_hits(Context& context, const std::vector<Hit>& hits, bool with_ptx) {
  std::vector<std::string> titles;
  context.focus = hits.front().thread;
  context.queued_commands.clear();
  for (const Hit& hit : hits) {
    if (hit.point == nullptr || hit.point->number == 0) {
      continue;
    }
    const StopPoint& point = *hit.point;
    context.point_stopped_at = point.number;
    std::ranges::copy(point.commands, std::back_inserter(context.queued_commands));
    if (!hit.problem.empty()) {
      context.say(fmt::format("The condition of {} failed: {}", point.number, hit.problem));
    }
    if (point.kind != StopPoint::Kind::Break) {
      report_touch(context, hit);
      continue;
    }
    if (titles.empty()) {
      context.focus = hit.thread;
      context.frame =
          std::max<std::size_t>(context.code.at(hit.instruction).places.size(), 1) - 1 - hit.level;
    }
    titles.push_back(title_of(point));
    with_ptx = with_ptx || point.is_on_ptx;
  }
  context.points.remove_if([&](const StopPoint& point) {
    return point.is_temporary && std::ranges::count(hits, &point, &Hit::point) != 0;
  });
  report_place(context, join(titles, ", "), with_ptx);
}

void report_failure(Context& context, const Failure& failure) {
  focus_on_event(context);
  if (!failure.fault) {
    report_place(context, "", true);
    throw UnsupportedError(failure.refusal);
  }
  Finding fault = *failure.fault;
  locate_in_buffers(fault, context.launch, failure.access_bytes);
  explain_index_assert(context.launch, fault);
  if (fault.block && fault.thread) {
    context.focus = {*fault.block, parse_thread(context, to_string(*fault.thread))};
  }
  context.has_found_fault = true;
  context.say(fmt::format("Fault, {}: {}", to_string(fault.kind), fault.message));
  report_place(context, "", true);
}

/// In a library's function, the line that matters is the one that called it.
void show_users_call(const Context& context, const Stack& stack) {
  std::size_t users = stack.size() - 1;
  while (users > 0 && stack[users].place == nullptr) {
    --users;
  }
  if (users + 1 != stack.size() && stack[users].place != nullptr) {
    context.say("Called from " + context.describe(stack[users]));
    context.say(context.source_line(*stack[users].place));
  }
}

std::string_view remark_on(ThreadState state) {
  switch (state) {
    case ThreadState::NotBegun:
      return ", not begun";
    case ThreadState::AtBarrier:
      return ", waiting at a barrier";
    case ThreadState::AtCollective:
      return ", waiting for other lanes";
    default:
      return "";
  }
}

}  // namespace

std::string name_of_touched(const Context& context, const Hit& hit) {
  const std::string name =
      hit.point->watched.source != nullptr ? "" : context.symbols.name_at(hit.address);
  return name.empty() ? hit.point->what : name;
}

void report_place(Context& context, std::string_view headline, bool with_ptx) {
  const Stack stack = context.visible_stack();
  const std::string who = fmt::format("{}{}{}", headline, headline.empty() ? "In " : ", ",
                                      context.describe(context.focus));
  if (stack.empty()) {
    context.say(
        fmt::format("{}, which has {}", who,
                    context.thread().state() == ThreadState::Exited ? "exited" : "not begun"));
  } else {
    context.say(fmt::format("{}, {}{}", who, context.describe(stack.back()),
                            remark_on(context.thread().state())));
    context.show_lines(stack.back(), with_ptx);
    show_users_call(context, stack);
  }
  context.listed = {};
  show_displays(context, {});
}

void report_stop(Context& context, const SearchResult& result, bool with_ptx) {
  context.frame = 0;
  context.point_stopped_at = 0;
  switch (result.end) {
    case SearchResult::End::Hit:
      report_hits(context, result.hits, with_ptx);
      break;
    case SearchResult::End::Failed:
      report_failure(context, result.failure);
      break;
    case SearchResult::End::Finished:
      focus_on_event(context);
      context.say("The launch has finished.");
      break;
    case SearchResult::End::Exited:
      report_place(context, "", with_ptx);
      break;
    case SearchResult::End::NoHistory:
      focus_on_event(context);
      report_place(context, "At the beginning", with_ptx);
      break;
    case SearchResult::End::Interrupted:
      focus_on_event(context);
      report_place(context, "Interrupted", true);
      break;
    case SearchResult::End::TimedOut:
      focus_on_event(context);
      context.has_found_fault = true;
      report_place(context,
                   fmt::format("Still running after {:g} s", context.waiter.timeout_seconds), true);
      break;
  }
}

}  // namespace ptxstep::debug
