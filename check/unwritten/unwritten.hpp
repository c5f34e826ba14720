#pragma once

#include <set>

#include "check/core/context.hpp"
#include "check/rules/value_source.hpp"
#include "check/tags/execution.hpp"

namespace ptxstep::ptx {

/// Records each read of uninitialized data. Correct code makes many, so a read is reported only if
/// its value goes on to decide an address, a branch or the launch's output.
class UnwrittenReads {
 public:
  explicit UnwrittenReads(Context& context)
      : code_(context.launch.code), log_(context.log), extents_(context.extents), reads_(1) {}

  /// Each of these records a read, and returns the tag that the value carries from then on.
  Tag read_memory(const MemoryAccess& event, unsigned lane, std::uint64_t address,
                  std::uint32_t size, std::uint32_t unwritten_bytes);
  Tag read_register(const ThreadStep& step, const ShadowedRegister& used, Tag tag);
  Tag read_absent_lane(const ThreadStep& step, unsigned source);
  /// Likewise for a result that C++ leaves undefined. `cause` says why, as "x divides by zero"
  /// does.
  Tag compute_undefined(const ThreadStep& step, FindingKind kind, const std::string& cause);

  void note_use(Tag tag, const Rule& rule);
  /// Notes that the value is a struct member rather than padding, so it should have been assigned.
  void note_member(Tag tag);
  /// Whether the value may be padding: it is not a known member, and no arithmetic has used it.
  bool was_only_moved(Tag tag) const;

  /// `effect` ends a sentence: "decides an address".
  void report_use(Tag tag, const ThreadStep& step, std::string_view effect, Explain explain);
  /// The branch may not affect the launch's result. Only another run can show whether it does.
  void report_branch(Tag tag, const ThreadStep& step);
  std::optional<ReadKey> key_of(Tag tag) const;
  /// The reads whose only effect was on branches.
  std::vector<ReadKey> only_branched_on() const;
  void report_output(Tag tag, const Extent& extent, std::uint64_t address);
  void finish(const std::set<ReadKey>& harmless);

 private:
  /// All the reads of one buffer, variable or register at one place in the source.
  struct Group {
    std::uint64_t place = 0;
    std::string name;
    bool is_memory = false;
    FindingKind kind = FindingKind::Uninitialized;
    bool is_in_tensor_memory = false;
    std::int64_t lowest = INT64_MAX;
    std::int64_t highest = INT64_MIN;
    std::uint64_t count = 0;
    std::uint32_t last_read = 0;
    std::uint32_t guilty_read = 0;
    std::string effect;
    bool only_decides_branches = false;
    bool is_data = false;  ///< The value is known not to be padding.
    std::optional<ThreadStep> use;
    Explain explain = Explain::Nothing;
  };
  struct Read {
    ThreadStep step;
    Group* group = nullptr;
    std::int64_t index = 0;
  };

  Group& group_of(const ThreadStep& step, const std::string& name, bool is_memory);
  std::uint32_t add(const ThreadStep& step, Group& group, std::int64_t index);
  /// Returns the tag's group, for the caller to fill in its effect, or null if it has one already.
  /// Only a branch gives way to a later effect, and not to another branch.
  Group* take_effect(Tag tag, bool is_branch);

  const KernelCode& code_;
  FindingLog& log_;
  const Extents& extents_;
  std::vector<Read> reads_;
  std::map<ReadKey, Group> groups_;
  std::map<std::pair<Pc, const RegisterUse*>, Group*> register_groups_;
  Extent last_extent_;
};

}  // namespace ptxstep::ptx
