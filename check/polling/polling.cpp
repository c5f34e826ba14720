#include "check/polling/polling.hpp"

#include <algorithm>

#include "check/core/values.hpp"

namespace ptxstep::ptx {
namespace {

/// The number that the polled value is next compared with, if that is plain to see.
std::optional<std::string> awaited_value(Warp& warp, const Poll& poll) {
  const LoweredKernel& kernel = *warp.block->launch->kernel;
  const std::vector<RegisterUse>& loaded = kernel.uses[poll.op->origin].writes;
  const std::size_t end = std::min<std::size_t>(poll.op->origin + 4, kernel.uses.size());
  for (std::size_t i = poll.op->origin + 1; i < end && !loaded.empty(); ++i) {
    const InstructionUses& uses = kernel.uses[i];
    if (!uses.is(Opcode::Setp) ||
        std::ranges::count(uses.reads, loaded[0].slot, &RegisterUse::slot) == 0) {
      continue;
    }
    // The test says either when to go round again or when to stop.
    const Type type = uses.reads[0].used_as;
    const Op& test = kernel.ops[uses.first_op];
    const Slot other = test.slots[1] == loaded[0].slot ? test.slots[2] : test.slots[1];
    const std::uint64_t bound = warp.get_bits(other, poll.lane, lane_width(type));
    const std::string text = format_bits(bound, type);
    if (bound == warp.get_bits(loaded[0].slot, poll.lane, lane_width(type))) {
      return "anything but " + text;
    }
    const bool is_reached = uses.has(Modifier::Eq) || uses.has(Modifier::Ne) ||
                            uses.has(Modifier::Lt) || uses.has(Modifier::Ge);
    return is_reached ? text : "a value past " + text;
  }
  return std::nullopt;
}

}  // namespace

std::string describe_poll(const FindingLog& log, Warp& warp, const Poll& poll,
                          const PolledPlace& place, Finding* hang) {
  const Site site{*poll.op, warp, poll.lane};
  Finding at = finding_at(site, FindingKind::Hang, hang != nullptr ? hang->message : "");
  const std::string element = place.extent.locate(at, poll.address, poll.access.size);
  std::string text =
      fmt::format("{} waits at {}", log.name_thread(log.moment_of(site)), place_of(at));
  if (warp.block->launch->kernel->uses[poll.op->origin].is(Opcode::Mbarrier)) {
    text += fmt::format(" for a phase of the mbarrier {} to end", element);
  } else {
    std::uint64_t bits = 0;
    std::memcpy(&bits, place.host, std::min<std::size_t>(poll.access.size, sizeof bits));
    const std::optional<std::string> awaited = awaited_value(warp, poll);
    text +=
        fmt::format(" for {} to {}, but it holds {}", element,
                    awaited ? "be " + *awaited : "change", format_bits(bits, poll.op->modes.type));
  }
  if (const std::optional<ShadowAccess>& store = place.last_store) {
    const Moment writer{0, store->block, store->op, store->agent % max_block_agents};
    const Finding there = log.finding_of(writer, FindingKind::Hang);
    text +=
        fmt::format(", and its last writer, {} at {}, {}", log.name_thread(writer), place_of(there),
                    place.has_writer_exited ? "has exited" : "is still running");
    at.other = {there.file, there.line, there.ptx_line, there.block, there.thread};
  } else {
    text += ", and nothing in this launch has written it";
  }
  if (hang != nullptr) {
    *hang = std::move(at);
  }
  return text;
}

}  // namespace ptxstep::ptx
