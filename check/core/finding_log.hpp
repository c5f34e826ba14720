#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "ptx/exec/machine/fault.hpp"

namespace ptxstep::ptx {

/// One thread at one op, at one step of the run. It outlives the thread.
struct Moment {
  std::uint64_t tick = 0;
  std::uint32_t block = 0;  ///< Its number in the grid.
  std::uint32_t op = 0;
  std::uint32_t thread = 0;
  std::uint32_t users_op = UINT32_MAX;  ///< The user's call, if `op` is in a library's function.

  /// The op whose line of the source it goes by.
  std::uint32_t placed_op() const { return users_op != UINT32_MAX ? users_op : op; }
};

std::uint32_t block_number(const BlockState& block);

/// What a finding should be explained by: the computation of an instruction's operands.
enum class Explain : std::uint8_t { Nothing, Addresses, Values };

/// The launch must be checked again, by one checker that sees all its blocks in order.
struct NeedsBlockOrder : std::exception {};

/// Keeps one finding for each thing that is wrong, however many threads do it and however many
/// times the compiler has copied its line.
class FindingLog {
 public:
  struct Entry {
    Finding finding;  ///< Of the first time, with the count of all.
    Moment cause;     ///< Findings are put in the order of these.
    Moment subject;
    Explain explain = Explain::Nothing;
    std::uint32_t access_bytes = 0;
  };

  FindingLog(const LoweredKernel& kernel, const Dim3& grid, const Dim3& block)
      : kernel_(kernel), grid_(grid), block_(block) {}

  /// Counts each instruction that a warp runs.
  std::uint64_t tick = 0;

  /// If not, other host threads are running the rest.
  bool sees_every_block = true;
  void require_every_block() const {
    if (!sees_every_block) {
      throw NeedsBlockOrder();
    }
  }

  Moment moment_of(const Site& site) const;
  /// A finding with its block, thread and lines filled in.
  Finding finding_of(const Moment& moment, FindingKind kind) const;
  /// "thread (1,0,0) of block (2,0,0)", without the block if it is `beside`'s.
  std::string name_thread(const Moment& moment, const Moment* beside = nullptr) const;
  bool has_line(std::uint32_t op) const {
    return kernel_.origins[kernel_.ops[op].origin].line != 0;
  }
  std::string opcode_of(std::uint32_t op) const;
  /// Two ops are at the same place if they are on one line of the user's source.
  std::uint64_t place_number(std::uint32_t op) const;

  /// Counts it. Returns the entry to be filled in if it is the first of its kind, place and topic.
  Entry* add(FindingKind kind, const Moment& moment, std::string_view topic,
             std::optional<std::uint32_t> other_op = {});
  /// The same, at a running thread, whose callers may give it a line of the user's.
  Entry* add(FindingKind kind, const Site& site, std::string_view topic,
             std::optional<std::uint32_t> other_op = {});

  void note_race_in(const std::string& buffer) { raced_buffers_.insert(buffer); }

  bool is_empty() const { return entries_.empty(); }
  /// In causal order.
  std::vector<Entry> entries() const;

 private:
  using Key = std::tuple<FindingKind, std::uint64_t, std::uint64_t, std::string>;

  const LoweredKernel& kernel_;
  Dim3 grid_;
  Dim3 block_;
  std::map<Key, Entry> entries_;
  std::set<std::string> raced_buffers_;
};

}  // namespace ptxstep::ptx
