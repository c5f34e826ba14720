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
  DeviceAddress control;  ///< Of a TraceControl.
  bool may_fuse = true;   ///< False if it was built with --fmad=false.
};

/// Adds instructions to a kernel's text. They go on the lines that are there, so that line numbers
/// hold, and have no branches, so that basic blocks do.
///
/// Every function gets the registers `%_thread` (its thread's number in the grid), `%_data`,
/// `%_first` and `%_count` (from the control block), and some to work in.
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
  // What comes after one instruction goes ahead of what comes before the next.
  std::map<std::pair<std::uint64_t, int>, std::string> insertions_;
};

/// Sets `%_g` to whether the site's guard lets it run.
std::string code_for_guard(const TraceSite& site);
/// Sets `%_v` to a register's bits.
std::string code_for_bits(const RegisterUse& use);
std::string code_for_bits(const Input& input);
/// Sets `%_a` to the address that the site names, as it stands.
std::string code_for_address(const TraceSite& site);
/// Then sets `%_s` to its RecordedSpace, and `%_a` to an address within that.
std::string code_for_space(const TraceSite& site);

}  // namespace ptxstep::ptx
