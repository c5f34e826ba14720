#pragma once

#include <map>
#include <set>

#include "check/core/context.hpp"
#include "check/rules/source_facts.hpp"

namespace ptxstep::ptx {

/// Suspects overruns between the arrays that a kernel carves out of dynamic shared memory. Only
/// their starts are known. The sign is that two overlap in part, and one reads back what the other
/// has written over its own values.
class CarvedArrays {
 public:
  /// Numbers count from 1.
  using Number = std::uint8_t;

  explicit CarvedArrays(FindingLog& log) : log_(log) {}

  /// Returns the array's number, or 0 if there are too many.
  Number add(const SourceArray& pointer, std::uint64_t begin);
  void add_access(Number number, const MemoryAccess& event, LaneMask lanes);
  bool has_suspects() const { return !spoilt_.empty(); }
  void finish();

 private:
  struct Array {
    const SourceArray* pointer = nullptr;
    std::uint64_t begin = 0;
    ByteRange used{};
    ByteRange written{};
    ThreadStep last_byte_store{};
  };
  struct Writer {
    std::uint32_t block = 0;
    Number array = 0;
  };

  bool is_fixed(const Array& array) const;
  void report(const Array& lower, const Array& upper);

  FindingLog& log_;
  std::vector<Array> arrays_;
  std::map<std::uint32_t, std::vector<Writer>> last_writers_;  ///< Of each byte, by resident block.
  std::set<std::pair<Number, Number>> spoilt_;
};

}  // namespace ptxstep::ptx
