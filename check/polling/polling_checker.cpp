#include "check/polling/polling_checker.hpp"

#include "ptx/ir/value_text.hpp"

namespace ptxstep::ptx {

void PollingChecker::remember(const MemoryAccess& event) {
  std::unique_ptr<MemoryAccess>& poll = last_polls_[event.step.resident][event.step.warp];
  if (!poll) {
    poll = std::make_unique<MemoryAccess>();
  }
  *poll = event;
  blocks_communicate_ = blocks_communicate_ || event.is_global();
}

const MemoryAccess* PollingChecker::last_poll(std::uint32_t resident, std::uint32_t warp) const {
  const MemoryAccess* poll = last_polls_[resident][warp].get();
  const bool is_freed =
      poll != nullptr && poll->is_global() && !context_.launch.memory.find(poll->buffer);
  return is_freed ? nullptr : poll;
}

std::string PollingChecker::describe(const MemoryAccess& poll, const PollFacts& facts,
                                     Finding* hang) const {
  const FindingLog& log = context_.log;
  const unsigned lane = first_lane(poll.step.lanes);
  const ThreadStep step = poll.step.of_lane(lane);
  Finding at = log.finding_of(step, FindingKind::Hang);
  const std::string element = context_.extents.around(poll.access.space, poll.address(lane))
                                  .locate(at, poll.address(lane), poll.access.size);
  std::string text = fmt::format("{} waits at {}", log.name_thread(step), name_place(at));
  if (facts.is_of_mbarrier) {
    text += fmt::format(" for a phase of the mbarrier {} to end", element);
  } else {
    std::uint64_t bits = 0;
    std::memcpy(&bits, poll.contents + poll.offset(lane),
                std::min<std::size_t>(poll.access.size, sizeof bits));
    text += fmt::format(" for {} to {}, but it holds {}", element,
                        facts.awaited ? "be " + *facts.awaited : "change",
                        format_bits(bits, facts.type));
  }
  if (const std::optional<ThreadStep>& writer = facts.last_store) {
    const Finding there = log.finding_of(*writer, FindingKind::Hang);
    text += fmt::format(", and its last writer, {} at {}, {}", log.name_thread(*writer),
                        name_place(there),
                        context_.blocks.has_exited(*writer) ? "has exited" : "is still running");
    at.other = there.place();
  } else {
    text += ", and nothing in this launch has written it";
  }
  if (hang != nullptr) {
    at.message = hang->message;
    *hang = std::move(at);
  }
  return text;
}

}  // namespace ptxstep::ptx
