#include "check/core/finding_log.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace ptxstep::ptx {

std::uint32_t block_number(const BlockState& block) {
  const Dim3& grid = block.launch->place.grid_size;
  return block.position.x + grid.x * (block.position.y + grid.y * block.position.z);
}

Moment FindingLog::moment_of(const Site& site) const {
  return {tick, block_number(*site.warp.block),
          static_cast<std::uint32_t>(&site.op - kernel_.ops.data()),
          site.warp.index * warp_size + site.lane,
          static_cast<std::uint32_t>(&users_op(site) - kernel_.ops.data())};
}

Finding FindingLog::finding_of(const Moment& moment, FindingKind kind) const {
  const Origin& origin = kernel_.origins[kernel_.ops[moment.placed_op()].origin];
  Finding finding{.kind = kind,
                  .ptx_line = kernel_.origins[kernel_.ops[moment.op].origin].ptx_line,
                  .block = position_in(grid_, moment.block),
                  .thread = position_in(block_, moment.thread)};
  if (origin.line != 0) {
    finding.line = origin.line;
    const auto file = kernel_.source_files.find(origin.file);
    finding.file = file != kernel_.source_files.end() ? file->second : "";
  }
  return finding;
}

std::string FindingLog::name_thread(const Moment& moment, const Moment* beside) const {
  const std::string thread = "thread " + to_string(position_in(block_, moment.thread));
  return (beside != nullptr && beside->block == moment.block) || grid_.volume() == 1
             ? thread
             : thread + " of block " + to_string(position_in(grid_, moment.block));
}

std::string FindingLog::opcode_of(std::uint32_t op) const {
  const InstructionUses& uses = kernel_.uses[kernel_.ops[op].origin];
  return uses.mnemonic + "." + join(uses.modifiers, ".");
}

std::uint64_t FindingLog::place_number(std::uint32_t op) const {
  const std::uint32_t instruction = kernel_.ops[op].origin;
  const Origin& origin = kernel_.origins[instruction];
  return origin.line != 0 ? (origin.file + 1) << 32 | origin.line : instruction;
}

FindingLog::Entry* FindingLog::add(FindingKind kind, const Moment& moment, std::string_view topic,
                                   std::optional<std::uint32_t> other_op) {
  // A race goes by the op that stands for its group.
  const std::uint64_t here =
      place_number(kind == FindingKind::Race ? other_op.value() : moment.placed_op());
  const std::uint64_t there = place_number(other_op.value_or(moment.placed_op()));
  const auto [found, is_new] = entries_.try_emplace(
      {kind, std::min(here, there), std::max(here, there), std::string(topic)});
  Entry& entry = found->second;
  if (is_new) {
    entry = {finding_of(moment, kind), moment, moment};
  }
  entry.finding.count = entry.finding.count.value_or(0) + 1;
  return is_new ? &entry : nullptr;
}

FindingLog::Entry* FindingLog::add(FindingKind kind, const Site& site, std::string_view topic,
                                   std::optional<std::uint32_t> other_op) {
  Entry* entry = add(kind, moment_of(site), topic, other_op);
  if (entry != nullptr) {
    entry->finding = finding_at(site, kind, {});
    entry->finding.count = 1;
  }
  return entry;
}

std::vector<FindingLog::Entry> FindingLog::entries() const {
  // A load that races with its store may come before it, and is then no second fault.
  const auto follows_from_race = [&](const Entry& entry) {
    return entry.finding.kind == FindingKind::Uninitialized &&
           raced_buffers_.contains(entry.finding.buffer);
  };
  std::multimap<std::uint64_t, const Entry*> by_time;
  for (const auto& [key, entry] : entries_) {
    if (!follows_from_race(entry)) {
      by_time.emplace(entry.cause.tick, &entry);
    }
  }
  std::vector<Entry> ordered;
  for (const auto& [time, entry] : by_time) {
    ordered.push_back(*entry);
  }
  return ordered;
}

}  // namespace ptxstep::ptx
