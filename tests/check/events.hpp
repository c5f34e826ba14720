#pragma once

// Hand-built events for a launch of two blocks of 64 threads. Instruction N is on line N.

#include <variant>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "check/core/checker_set.hpp"
#include "ptx/events/value_events.hpp"

namespace ptxstep::test {

using Event =
    std::variant<ptx::BlockStart, ptx::ThreadExit, ptx::MemoryAccess, ptx::FaultyAccess,
                 ptx::InstructionEnd, ptx::BarrierArrival, ptx::BarrierRelease,
                 ptx::CollectiveArrival, ptx::WarpSync, ptx::Fence, ptx::ProxyFence,
                 ptx::PhaseArrival, ptx::PhaseEnd, ptx::PhaseWait, ptx::AsyncCommit, ptx::AsyncWait,
                 ptx::InstructionStart, ptx::ControlTransfer, ptx::RegisterRequest, ptx::LaunchEnd>;

constexpr std::uint64_t x_address = 0x10000;
constexpr std::uint64_t y_address = 0x20000;
constexpr std::uint64_t buffer_bytes = 256;

class NumberedLines final : public ptx::KernelCode {
 public:
  ptx::CodeLocation location_of(ptx::Pc pc) const override { return {pc, "k.cu", pc}; }
  std::uint64_t place_number(ptx::Pc pc) const override { return pc; }
  std::string opcode_at(ptx::Pc /*pc*/) const override { return "op"; }
};

/// Has the buffers `x` and `y` of 64 words, and the shared array `tile` at address 0.
class Scene final : public ptx::BufferMap {
 public:
  std::optional<ptx::BufferView> find(std::uint64_t address) const override {
    for (const std::uint64_t start : {x_address, y_address}) {
      if (address - start < buffer_bytes) {
        return ptx::BufferView{start == x_address ? "x" : "y", start, buffer_bytes,
                               contents.at(start).data()};
      }
    }
    return std::nullopt;
  }

  ptx::CheckedLaunch launch() const {
    return {.code = code_,
            .memory = *this,
            .grid = {2, 1, 1},
            .block = {64, 1, 1},
            .buffers = {{x_address, 4}, {y_address, 4}},
            .shared_variables = {{"tile", ptx::Space::Shared, 0, buffer_bytes}},
            .buffers_that_keep_reads = {x_address, y_address}};
  }

  static ptx::BlockStart start(std::uint32_t block) {
    return {.block = block, .resident = block, .threads = 64, .shared = {0, buffer_bytes}};
  }

  /// Each step is later than the last. Warps 2 and 3 are those of the second block.
  ptx::WarpStep step(ptx::Pc pc, std::uint32_t warp, ptx::LaneMask lanes = 1) {
    return {++tick_, warp / 2, warp / 2, warp % 2, lanes, pc};
  }

  /// All the step's lanes access one word. A `buffer` of 0 is shared memory.
  ptx::MemoryAccess access(ptx::AccessKind kind, const ptx::WarpStep& by, std::uint64_t buffer,
                           std::uint64_t word, ptx::AccessSemantics semantics = {}) {
    return {.step = by,
            .access = {kind, buffer != 0 ? ptx::Space::Global : ptx::Space::Shared, 4},
            .semantics = semantics,
            .owner = by.resident,
            .length = 4,
            .buffer = buffer,
            .first_offset = 4 * word,
            .range = {4 * word, 4 * word + 4},
            .contents = contents.at(buffer).data(),
            .distances = {}};
  }
  ptx::MemoryAccess load(const ptx::WarpStep& by, std::uint64_t buffer, std::uint64_t word,
                         ptx::AccessSemantics semantics = {}) {
    return access(ptx::AccessKind::Load, by, buffer, word, semantics);
  }
  ptx::MemoryAccess store(const ptx::WarpStep& by, std::uint64_t buffer, std::uint64_t word,
                          ptx::AccessSemantics semantics = {}) {
    return access(ptx::AccessKind::Store, by, buffer, word, semantics);
  }

  std::map<std::uint64_t, Bytes> contents{
      {0, Bytes(buffer_bytes)}, {x_address, Bytes(buffer_bytes)}, {y_address, Bytes(buffer_bytes)}};

 private:
  NumberedLines code_;
  std::uint64_t tick_ = 0;
};

template <typename Checkers>
void feed(Checkers& checkers, const std::vector<Event>& events) {
  for (const Event& event : events) {
    std::visit([&](const auto& each) { checkers.on(each); }, event);
  }
}

inline std::vector<Finding> findings_in(const ptx::Context& context) {
  std::vector<Finding> findings;
  for (const ptx::FindingLog::Entry& entry : context.log.entries()) {
    findings.push_back(entry.finding);
  }
  return findings;
}

/// What that checker alone makes of the events, once both blocks have started.
template <typename Checker>
std::vector<Finding> findings_of(const Scene& scene, const std::vector<Event>& events) {
  ptx::CheckerSet<Checker> checkers(scene.launch());
  feed(checkers, {Scene::start(0), Scene::start(1)});
  feed(checkers, events);
  return findings_in(checkers.context());
}

inline Finding the_finding(const std::vector<Finding>& findings, std::string_view message_part) {
  REQUIRE(findings.size() == 1);
  CHECK_MESSAGE(contains(findings.front().message, message_part), findings.front().message);
  return findings.front();
}

}  // namespace ptxstep::test
