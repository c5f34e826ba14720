#pragma once

#include "ptx/check/execution.hpp"
#include "ptx/check/extents.hpp"
#include "ptx/check/finding_log.hpp"

namespace ptxstep::ptx {

/// Keeps each read of something that was never written. Correct code makes many, so one is a
/// finding only if its value goes on to decide an address, a branch or the launch's output.
class UnwrittenReads {
 public:
  UnwrittenReads(FindingLog& log, const Extents& extents)
      : log_(log), extents_(extents), reads_(1) {}

  /// These give the tag that the value carries from here on.
  Tag read_memory(const Accesses& accesses, unsigned lane, std::uint64_t address,
                  std::uint32_t size, std::uint32_t unwritten_bytes);
  Tag read_register(const Site& site, const ShadowedRegister& used, Tag tag);
  Tag read_absent_lane(const Site& site, unsigned source);

  bool is_from_register(Tag tag) const;

  /// `effect` ends a sentence: "decides an address".
  void report_use(Tag tag, const Site& site, std::string_view effect, Explain explain);
  void report_output(Tag tag, const Extent& extent, std::uint64_t address);
  void finish();

 private:
  /// All the reads of one thing at one place in the source.
  struct Group {
    std::string name;
    bool is_memory = false;
    std::int64_t lowest = INT64_MAX;
    std::int64_t highest = INT64_MIN;
    std::uint64_t count = 0;
    std::uint32_t last_read = 0;
    FindingLog::Entry* entry = nullptr;
    std::string effect;
  };
  struct Read {
    Moment moment;
    Group* group = nullptr;
    std::int64_t index = 0;
  };

  Group& group_of(const Moment& moment, const std::string& name, bool is_memory);
  std::uint32_t add(const Moment& moment, Group& group, std::int64_t index);
  FindingLog::Entry* first_effect(Tag tag, std::string effect);

  FindingLog& log_;
  const Extents& extents_;
  std::vector<Read> reads_;
  std::map<std::pair<std::uint64_t, std::string>, Group> groups_;
  Extent last_extent_;
};

}  // namespace ptxstep::ptx
