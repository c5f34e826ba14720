#pragma once

#include <map>

#include "check/core/context.hpp"
#include "check/rules/source_facts.hpp"

namespace ptxstep::ptx {

/// Suspects overruns between the arrays that a kernel carves out of dynamic shared memory. Only
/// their starts are known. The sign is that two overlap in part, and one reads back what the other
/// has written over its own values. Two `extern` arrays, which start at one address, are suspected
/// if one overwrites what nothing has yet read from the other.
class CarvedArrays {
 public:
  /// Numbers count from 1.
  using Number = std::uint8_t;

  explicit CarvedArrays(FindingLog& log) : log_(log) {}

  /// Returns the array's number, or 0 if there are too many.
  Number add(const SourceArray& pointer, const std::string& variable, std::uint64_t begin);
  /// Likewise for an `extern` array that is used by its own name.
  Number add_variable(const std::string& name, std::uint64_t begin);
  void add_access(Number number, const MemoryAccess& event, LaneMask lanes);
  bool has_suspects() const { return !spoilt_.empty(); }
  void finish();

 private:
  struct Array {
    const SourceArray* pointer = nullptr;
    std::string variable;  ///< The `extern` array that it was derived from.
    std::uint64_t begin = 0;
    ByteRange used{};
    ByteRange written{};
    ThreadStep last_byte_store{};
    std::uint64_t value_size = 1;  ///< Of that store.
  };
  struct Writer {
    std::uint32_t block = 0;
    Number array = 0;
    bool was_read = false;
    Number lost = 0;  ///< The array whose value was overwritten before anything had read it.
  };

  bool is_fixed(const Array& array) const;
  static void note_write(Number number, std::span<Writer> bytes, const MemoryAccess& event,
                         unsigned lane);
  void note_read(Number number, std::span<Writer> bytes, std::uint32_t block, bool is_own_range);
  void report(const Array& lower, const Array& upper);
  void report_alias(const Array& reader, const Array& writer);

  FindingLog& log_;
  std::vector<Array> arrays_;
  std::map<std::uint32_t, std::vector<Writer>> last_writers_;  ///< Of each byte, by resident block.
  std::map<std::string, std::pair<SourceArray, Number>> variables_;
  /// Readers and writers, and whether a value of the reader's was lost without ever being read.
  std::map<std::pair<Number, Number>, bool> spoilt_;
};

}  // namespace ptxstep::ptx
