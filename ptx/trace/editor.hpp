#pragma once

#include <map>
#include <string>

#include "base/geometry.hpp"
#include "ptx/trace/records.hpp"

namespace ptxstep::ptx {

/// The launch that instrumented code is for.
struct TraceTarget {
  Dim3 grid;
  Dim3 block;
  DeviceAddress control;  ///< The address of a TraceControl.
  bool may_fuse = true;   ///< False if the kernel was built with --fmad=false.
};

/// Adds instructions to a kernel's text. They go on existing lines and have no branches, so line
/// numbers and basic blocks do not change.
///
/// Every function gets the registers `%_thread` (the thread's number in the grid), `%_data`,
/// `%_first` and `%_count` (from the TraceControl), and some scratch registers.
class TraceEditor {
 public:
  TraceEditor(const TracedKernel& kernel, const TraceTarget& target);

  void at_start(const LoweredFunction& function, std::string_view code);
  void at_end(const LoweredFunction& function, std::string_view code);
  void before(const TraceSite& site, std::string_view code);
  void after(const TraceSite& site, std::string_view code);
  std::string finish() const;

 private:
  const TracedKernel& kernel_;
  // Keyed by text offset and rank, so code after one instruction precedes code before the next.
  std::map<std::pair<std::uint64_t, int>, std::string> insertions_;
};

/// Sets `%_g` to whether the site's guard lets it run.
std::string code_for_guard(const TraceSite& site);
/// Sets `%_v` to a register's bits.
std::string code_for_bits(const RegisterUse& use);
std::string code_for_bits(const Input& input);
/// Sets `%_a` to the site's address operand, without converting it to another space.
std::string code_for_address(const TraceSite& site);
/// Follows code_for_address. Sets `%_s` to the RecordedSpace, and `%_a` to the address within it.
std::string code_for_space(const TraceSite& site);

}  // namespace ptxstep::ptx
