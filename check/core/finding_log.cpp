#include "check/core/finding_log.hpp"

#include <algorithm>

namespace ptxstep::ptx {

Finding FindingLog::finding_of(const ThreadStep& step, FindingKind kind) const {
  Finding finding{.kind = kind,
                  .block = position_in(grid_, step.block),
                  .thread = position_in(block_, step.thread)};
  if (const CodeLocation own = code_.location_of(step.pc); own.offset) {
    finding.pc = CodeOffset{*own.offset};
  } else {
    finding.ptx_line = own.ptx_line;
  }
  if (const CodeLocation location = code_.location_of(step.users_pc()); location.line != 0) {
    finding.line = location.line;
    finding.file = location.file;
  }
  return finding;
}

std::string FindingLog::name_thread(const ThreadStep& step, const ThreadStep* beside) const {
  const std::string thread = "thread " + to_string(position_in(block_, step.thread));
  return (beside != nullptr && beside->block == step.block) || grid_.volume() == 1
             ? thread
             : thread + " of block " + to_string(position_in(grid_, step.block));
}

FindingLog::Entry* FindingLog::add(FindingKind kind, const ThreadStep& step, std::string_view topic,
                                   std::optional<Pc> other_pc) {
  // A race is keyed by the instruction that represents its group.
  const std::uint64_t here =
      code_.place_number(kind == FindingKind::Race ? other_pc.value() : step.users_pc());
  const std::uint64_t there = code_.place_number(other_pc.value_or(step.users_pc()));
  const auto [found, is_new] = entries_.try_emplace(
      {kind, std::min(here, there), std::max(here, there), std::string(topic)});
  Entry& entry = found->second;
  if (is_new) {
    entry = {finding_of(step, kind), step, step};
  }
  entry.finding.count = entry.finding.count.value_or(0) + 1;
  return is_new ? &entry : nullptr;
}

void FindingLog::tolerate(std::string_view idiom, const ThreadStep& step) {
  if (const std::pair use(idiom.data(), step.pc); std::exchange(last_tolerated_, use) == use) {
    return;
  }
  // Without line information, an unrolled loop would be listed many times over.
  const Pc users_pc = step.users_pc();
  const std::uint64_t place = code_.has_line(users_pc) ? code_.place_number(users_pc) : 0;
  ThreadStep& first = tolerated_.try_emplace({place, idiom}, step).first->second;
  first = step.pc < first.pc ? step : first;
}

void FindingLog::tolerate_as_in(const FindingLog& other) {
  for (const auto& [key, step] : other.tolerated_) {
    tolerate(key.second, step);
  }
}

std::vector<Finding> FindingLog::tolerated() const {
  std::vector<Finding> all;
  for (const auto& [key, step] : tolerated_) {
    Finding& use = all.emplace_back(finding_of(step, FindingKind::Race));
    use.block = use.thread = std::nullopt;
    use.message = key.second;
  }
  return all;
}

std::vector<FindingLog::Entry> FindingLog::entries() const {
  // A load that races with its store may run first. That is not also an uninitialized read.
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
