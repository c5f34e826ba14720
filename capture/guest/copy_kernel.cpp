#include "capture/guest/copy_kernel.hpp"

#include <algorithm>
#include <array>

namespace ptxstep {
namespace {

constexpr unsigned copy_block_size = 256;

struct CopyJob {
  struct Range {
    std::uint64_t from = 0;
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };
  std::uint64_t to = 0;
  std::uint64_t counter = 0;
  std::uint64_t marks = 0;
  std::uint64_t batch = 0;
  std::array<Range, CopyKernel::max_ranges> ranges{};
};
static_assert(sizeof(CopyJob) == 1056);

// Each row of the grid copies one range. The kernel is PTX so that it loads on any GPU.
constexpr const char* copy_kernel_ptx = R"(
.version 6.3
.target sm_50
.address_size 64

.visible .entry copy_ranges(.param .align 8 .b8 job[1056]) .reqntid 256, 1, 1
{
  .reg .pred %p, %signals;
  .reg .b32 %thread, %row, %first, %step, %at, %size, %whole, %batch, %a, %b;
  .reg .b64 %range, %from, %to, %marks, %x, %y, %low, %high;

  mov.u32 %thread, %tid.x;
  mov.u32 %row, %ctaid.y;
  mov.u32 %a, %ctaid.x;
  mad.lo.u32 %first, %a, 256, %thread;
  mov.u32 %step, %nctaid.x;
  mul.lo.u32 %step, %step, 256;

  ld.param.u64 %marks, [job+16];
  ld.param.u32 %batch, [job+24];
  setp.ne.u64 %signals, %marks, 0;
  or.b32 %a, %first, %row;
  setp.eq.and.u32 %p, %a, 0, %signals;
  sub.u32 %a, %batch, 1;
  @%p st.volatile.global.u32 [%marks+4], %a;

  mov.u64 %range, job;
  mad.wide.u32 %range, %row, 16, %range;
  ld.param.u64 %from, [%range+32];
  ld.param.u32 %a, [%range+40];
  ld.param.u32 %size, [%range+44];
  ld.param.u64 %to, [job];
  mad.wide.u32 %to, %a, 1, %to;

  and.b64 %x, %from, 15;
  setp.eq.u64 %p, %x, 0;
  shr.u32 %whole, %size, 4;
  selp.u32 %whole, %whole, 0, %p;
  mov.u32 %at, %first;
next_vector:
  setp.ge.u32 %p, %at, %whole;
  @%p bra bytes;
  mad.wide.u32 %x, %at, 16, %from;
  mad.wide.u32 %y, %at, 16, %to;
  ld.global.v2.u64 {%low, %high}, [%x];
  st.global.v2.u64 [%y], {%low, %high};
  add.u32 %at, %at, %step;
  bra next_vector;
bytes:
  mad.lo.u32 %at, %whole, 16, %first;
next_byte:
  setp.ge.u32 %p, %at, %size;
  @%p bra copied;
  mad.wide.u32 %x, %at, 1, %from;
  mad.wide.u32 %y, %at, 1, %to;
  ld.global.u8 %a, [%x];
  st.global.u8 [%y], %a;
  add.u32 %at, %at, %step;
  bra next_byte;

copied:
  bar.sync 0;
  setp.eq.and.u32 %p, %thread, 0, %signals;
  @!%p ret;
  mov.u32 %a, %nctaid.x;
  mov.u32 %b, %nctaid.y;
  mad.lo.u32 %b, %a, %b, -1;
  ld.param.u64 %x, [job+8];
  membar.gl;
  atom.global.inc.u32 %a, [%x], %b;
  setp.ne.u32 %p, %a, %b;
  @%p ret;
  st.volatile.global.u32 [%marks], %batch;
  membar.sys;
  ret;
}
)";

}  // namespace

CopyKernel::CopyKernel() : module_(copy_kernel_ptx), function_(module_.find("copy_ranges")) {}

CUresult CopyKernel::copy(CUdeviceptr to, std::span<const BackedUpRange> ranges, CUstream stream,
                          const Signal& signal) const {
  CopyJob job{to, signal.counter, signal.marks, signal.batch};
  std::uint64_t largest = 1;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    job.ranges.at(i) = {ranges[i].address.value, static_cast<std::uint32_t>(ranges[i].offset),
                        static_cast<std::uint32_t>(ranges[i].size)};
    largest = std::max(largest, ranges[i].size);
  }
  constexpr std::uint64_t bytes_for_a_block = 16 * kib;
  constexpr std::uint64_t widest_row = 128;
  const auto blocks =
      static_cast<unsigned>(std::min(divide_up(largest, bytes_for_a_block), widest_row));
  void* argument = &job;
  return driver().cuLaunchKernel.attempt(function_, blocks, static_cast<unsigned>(ranges.size()), 1,
                                         copy_block_size, 1, 1, 0, stream, &argument, nullptr);
}

}  // namespace ptxstep
