#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "base/finding.hpp"
#include "check/core/code.hpp"

namespace ptxstep::ptx {

/// What a finding should be explained by: the computation of an instruction's operands.
enum class Explain : std::uint8_t { Nothing, Addresses, Values };

/// The launch must be checked again, by one checker that sees all its blocks in order.
struct NeedsBlockOrder : std::exception {};

/// Keeps one finding for each thing that is wrong, however many threads do it and however many
/// times the compiler has copied its line.
class FindingLog {
 public:
  struct Entry {
    Finding finding;   ///< Of the first time, with the count of all.
    ThreadStep cause;  ///< Findings are put in the order of these.
    ThreadStep subject;
    Explain explain = Explain::Nothing;
    std::uint32_t access_bytes = 0;
  };

  FindingLog(const KernelCode& code, const Dim3& grid, const Dim3& block)
      : code_(code), grid_(grid), block_(block) {}

  /// If not, other host threads are running the rest.
  bool sees_every_block = true;
  void require_every_block() const {
    if (!sees_every_block) {
      throw NeedsBlockOrder();
    }
  }

  /// A finding with its block, thread and lines filled in.
  Finding finding_of(const ThreadStep& step, FindingKind kind) const;
  /// "thread (1,0,0) of block (2,0,0)", without the block if it is `beside`'s.
  std::string name_thread(const ThreadStep& step, const ThreadStep* beside = nullptr) const;

  /// Counts it. Returns the entry to be filled in if it is the first of its kind, place and topic.
  Entry* add(FindingKind kind, const ThreadStep& step, std::string_view topic,
             std::optional<Pc> other_pc = {});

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
};

}  // namespace ptxstep::ptx
