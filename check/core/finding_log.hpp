#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "base/finding.hpp"
#include "check/core/code.hpp"

namespace ptxstep::ptx {

/// Which of an instruction's operands are traced back to explain a finding.
enum class Explain : std::uint8_t { Nothing, Addresses, Values };

/// The launch must be checked again, by one checker that sees all its blocks in order.
struct NeedsBlockOrder : std::exception {};

/// Keeps one finding for each defect, however many threads hit it and however many times the
/// compiler has copied its line.
class FindingLog {
 public:
  struct Entry {
    Finding finding;   ///< The first occurrence, with the count of all occurrences.
    ThreadStep cause;  ///< Findings are sorted by the tick of this step.
    ThreadStep subject;
    Explain explain = Explain::Nothing;
    std::uint32_t access_bytes = 0;
    bool rests_on_debug_info = false;
  };

  FindingLog(const KernelCode& code, const Dim3& grid, const Dim3& block)
      : code_(code), grid_(grid), block_(block) {}

  /// False if other host threads are running some of the blocks.
  bool sees_every_block = true;
  void require_every_block() const {
    if (!sees_every_block) {
      throw NeedsBlockOrder();
    }
  }

  /// A finding with its block, thread and lines filled in.
  Finding finding_of(const ThreadStep& step, FindingKind kind) const;
  /// "thread (1,0,0) of block (2,0,0)". The block is left out if `beside` is in the same one.
  std::string name_thread(const ThreadStep& step, const ThreadStep* beside = nullptr) const;

  /// Counts an occurrence. Returns an entry to fill in if its kind, place and topic are new.
  Entry* add(FindingKind kind, const ThreadStep& step, std::string_view topic,
             std::optional<Pc> other_pc = {});

  /// Lists a use of an idiom, whose description must be a constant.
  void tolerate(std::string_view idiom, const ThreadStep& step);
  void tolerate_as_in(const FindingLog& other);
  /// They name no thread, so they are the same however the blocks were shared out.
  std::vector<Finding> tolerated() const;

  void note_race_in(const std::string& buffer) { raced_buffers_.insert(buffer); }

  bool is_empty() const { return entries_.empty(); }
  /// In causal order.
  std::vector<Entry> entries() const;

 private:
  using Key = std::tuple<FindingKind, std::uint64_t, std::uint64_t, std::string>;

  const KernelCode& code_;
  Dim3 grid_;
  Dim3 block_;
  std::map<Key, Entry> entries_;
  std::set<std::string> raced_buffers_;
  /// By place and idiom, the use with the lowest Pc.
  std::map<std::pair<std::uint64_t, std::string_view>, ThreadStep> tolerated_;
  std::pair<const char*, Pc> last_tolerated_{};
};

}  // namespace ptxstep::ptx
