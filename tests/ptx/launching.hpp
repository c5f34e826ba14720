#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "ptx/exec/executor.hpp"
#include "ptx/syntax/parser.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::test {

constexpr std::string_view ptx_header = ".version 8.8\n.target sm_100\n.address_size 64\n";

/// Buffers lie 4 GiB apart from here on.
constexpr DeviceAddress first_buffer{0x7F0000000000};

inline std::string ptx_fixture(const std::string& name) {
  return read_file(source_path("tests/ptx/fixtures/" + name));
}

template <typename T>
Blob blob_holding(const std::vector<T>& values) {
  return Blob::from_bytes(std::as_bytes(std::span(values)));
}

template <typename T>
std::vector<T> values_in(const Blob& blob) {
  std::vector<T> values(blob.size() / sizeof(T));
  blob.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

struct CpuOutcome : ptx::RunResult {
  std::vector<Blob> buffers;
};

/// Runs a kernel whose parameters are pointers to `buffers`.
inline CpuOutcome run_on_buffers(const ptx::Program& program, ptx::LaunchInput launch,
                                 const std::vector<Blob>& buffers,
                                 const ptx::RunOptions& options = {}) {
  std::vector<ptx::Region> regions;
  std::vector<DeviceAddress> pointers;
  for (const Blob& contents : buffers) {
    pointers.push_back(first_buffer + regions.size() * 4 * gib);
    regions.push_back({"buffer", pointers.back(), contents, ""});
  }
  launch.parameters = std::as_bytes(std::span(pointers));
  ptx::GlobalMemory memory(regions);
  CpuOutcome outcome{ptx::run(program, launch, memory, options), {}};
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    outcome.buffers.push_back(memory.contents(i));
  }
  return outcome;
}

/// A module whose kernel `k` runs `body` with a pointer to its one buffer in `out`, the thread's
/// number in the grid in `t`, and the address of word `t` in `mine`. The registers p, h, r and l,
/// each also with a digit, have 1, 16, 32 and 64 bits.
inline std::string kernel_around(std::string_view body, std::string_view declarations = {}) {
  return std::string(ptx_header) + std::string(declarations) +
         ".entry k(.param .u64 buffer) { .reg .pred p, p<10>; .reg .b16 h, h<10>; "
         ".reg .b32 t, r, r<10>; .reg .b64 out, mine, l, l<10>; ld.param.u64 out, [buffer]; "
         "{ .reg .b32 a, b; mov.u32 a, %ctaid.x; mov.u32 b, %ntid.x; mov.u32 t, %tid.x; "
         "mad.lo.u32 t, a, b, t; } mad.wide.u32 mine, t, 4, out;\n" +
         std::string(body) + "\n}\n";
}

/// The expected values come from an H100, whatever target the text needs for its instructions.
inline ptx::Program program_of(const std::string& text, ptx::LoweringOptions options = {}) {
  if (options.modelled_architecture == 0) {
    options.modelled_architecture = ptx::measured_architecture;
  }
  return {ptx::parse_module(text, "test.ptx"), "k", options};
}

}  // namespace ptxstep::test
