#include "harness/gpu/rerun_memory.hpp"

#include <array>

namespace ptxstep {

// One block of 256 threads for each piece. Each 8-byte word is mixed reversibly with its place, so
// a change to any one word changes the piece's sum. Only the first run that differs is kept, and
// only its pieces that differ are copied, over those of the expected result.
const char* const rerun_kernels_ptx = R"(
.version 6.3
.target sm_50
.address_size 64

.visible .entry rerun_pass(.param .u64 table, .param .u64 inputs, .param .u64 result,
                           .param .u64 first_odd_run, .param .u32 run, .param .u32 pass)
.reqntid 256, 1, 1
{
  .shared .align 8 .b64 total;
  .shared .align 4 .b32 is_kept;
  .reg .pred %p, %first, %expects;
  .reg .b32 %thread, %block, %pass, %run, %seen, %low, %high, %lanes;
  .reg .b64 %piece, %memory, %size, %copy, %input, %result, %start, %at;
  .reg .b64 %from, %to, %a, %x, %y, %t, %sum;

  mov.u32 %thread, %tid.x;
  mov.u32 %block, %ctaid.x;
  mul.wide.u32 %start, %thread, 16;
  ld.param.u64 %piece, [table];
  mad.wide.u32 %piece, %block, 32, %piece;
  ld.global.v2.u64 {%memory, %size}, [%piece];
  ld.global.u64 %copy, [%piece+16];
  ld.param.u64 %input, [inputs];
  add.u64 %input, %input, %copy;
  ld.param.u64 %result, [result];
  add.u64 %result, %result, %copy;
  ld.param.u32 %pass, [pass];
  setp.eq.u32 %expects, %pass, 0;

  setp.eq.u32 %p, %pass, 2;
  selp.u64 %from, %memory, %result, %p;
  selp.u64 %to, %input, %memory, %p;
  setp.ge.u32 %p, %pass, 2;
  @%p bra copy;

  setp.eq.u32 %first, %thread, 0;
  @%first st.shared.u64 [total], 0;
  bar.sync 0;
  mov.u64 %sum, 0;
  mov.u64 %at, %start;
  setp.ge.u64 %p, %at, %size;
  @%p bra add_lanes;
hash_next:
  add.u64 %a, %memory, %at;
  ld.global.v2.u64 {%x, %y}, [%a];
  mad.lo.u64 %x, %at, 0x9E3779B97F4A7C15, %x;
  mad.lo.u64 %y, %at, 0x3C6EF372FE94F82B, %y;
  shr.u64 %t, %x, 32;
  xor.b64 %x, %x, %t;
  mul.lo.u64 %x, %x, 0xBF58476D1CE4E5B9;
  shr.u64 %t, %x, 29;
  xor.b64 %x, %x, %t;
  mad.lo.u64 %sum, %x, 0x94D049BB133111EB, %sum;
  shr.u64 %t, %y, 32;
  xor.b64 %y, %y, %t;
  mul.lo.u64 %y, %y, 0x94D049BB133111EB;
  shr.u64 %t, %y, 29;
  xor.b64 %y, %y, %t;
  mad.lo.u64 %sum, %y, 0xBF58476D1CE4E5B9, %sum;
  add.u64 %at, %at, 4096;
  setp.lt.u64 %p, %at, %size;
  @%p bra hash_next;
add_lanes:
  mov.u32 %lanes, 16;
add_next:
  mov.b64 {%low, %high}, %sum;
  shfl.sync.bfly.b32 %low, %low, %lanes, 31, 0xFFFFFFFF;
  shfl.sync.bfly.b32 %high, %high, %lanes, 31, 0xFFFFFFFF;
  mov.b64 %t, {%low, %high};
  add.u64 %sum, %sum, %t;
  shr.u32 %lanes, %lanes, 1;
  setp.ne.u32 %p, %lanes, 0;
  @%p bra add_next;
  and.b32 %lanes, %thread, 31;
  setp.eq.u32 %p, %lanes, 0;
  @%p red.shared.add.u64 [total], %sum;
  bar.sync 0;

  @!%first bra judged;
  ld.shared.u64 %sum, [total];
  @%expects st.global.u64 [%piece+24], %sum;
  selp.u32 %seen, 1, 0, %expects;
  st.shared.u32 [is_kept], %seen;
  ld.global.u64 %t, [%piece+24];
  setp.eq.u64 %p, %t, %sum;
  @%p bra judged;
  ld.param.u64 %a, [first_odd_run];
  ld.param.u32 %run, [run];
  atom.global.cas.b32 %seen, [%a], 0, %run;
  setp.eq.u32 %p, %seen, 0;
  setp.eq.or.u32 %p, %seen, %run, %p;
  @%p st.shared.u32 [is_kept], 1;
judged:
  bar.sync 0;
  ld.shared.u32 %seen, [is_kept];
  setp.eq.u32 %p, %seen, 0;
  @%p bra restore;
  mov.u64 %at, %start;
keep_next:
  setp.ge.u64 %p, %at, %size;
  @%p bra restore;
  add.u64 %a, %memory, %at;
  ld.global.v2.u64 {%x, %y}, [%a];
  add.u64 %a, %result, %at;
  st.global.v2.u64 [%a], {%x, %y};
  add.u64 %at, %at, 4096;
  bra keep_next;
restore:
  @%expects ret;
  mov.u64 %from, %input;
  mov.u64 %to, %memory;

copy:
  mov.u64 %at, %start;
copy_next:
  setp.ge.u64 %p, %at, %size;
  @%p ret;
  add.u64 %a, %from, %at;
  ld.global.v2.u64 {%x, %y}, [%a];
  add.u64 %a, %to, %at;
  st.global.v2.u64 [%a], {%x, %y};
  add.u64 %at, %at, 4096;
  bra copy_next;
}
)";

namespace {

constexpr unsigned rerun_block_threads = 256;
constexpr std::uint64_t rerun_vector_bytes = 16;
constexpr std::uint64_t rerun_piece_bytes = 32 * kib;

Owned<CUdeviceptr> allocate_on_device(std::size_t size) {
  CUdeviceptr address = 0;
  driver().cuMemAlloc(&address, size);
  return {address, driver().cuMemFree};
}

}  // namespace

std::vector<RerunMemory::Piece> RerunMemory::pieces_of(const std::vector<AddressRange>& ranges) {
  std::vector<Piece> pieces;
  std::uint64_t copy = 0;
  for (const AddressRange& range : aligned_cover(ranges, rerun_vector_bytes)) {
    for (std::uint64_t at = range.begin; at < range.end; at += rerun_piece_bytes) {
      pieces.push_back({at, std::min(rerun_piece_bytes, range.end - at), copy});
      constexpr std::uint64_t cache_line = 128;
      copy += align_up(pieces.back().size, cache_line);
    }
  }
  return pieces;
}

RerunMemory::RerunMemory(const LoadedKernels& kernels, const std::vector<AddressRange>& ranges)
    : kernel_(kernels.find("rerun_pass")),
      pieces_(pieces_of(ranges)),
      copy_size_(pieces_.empty() ? 0 : pieces_.back().copy + pieces_.back().size),
      memory_(allocate_on_device(2 * copy_size_ + (pieces_.size() + 1) * sizeof(Piece))) {
  if (!pieces_.empty()) {
    driver().cuMemcpyHtoD(table_, pieces_.data(), pieces_.size() * sizeof(Piece));
  }
  driver().cuMemsetD8(first_odd_run_, 0, sizeof(runs_));
  enqueue(Pass::Expect);
  driver().cuCtxSynchronize();
}

void RerunMemory::save_inputs() { enqueue(Pass::SaveInputs); }

void RerunMemory::compare_and_restore() {
  ++runs_;
  enqueue(Pass::Compare);
}

std::uint32_t RerunMemory::finish() {
  enqueue(Pass::RestoreResult);
  driver().cuCtxSynchronize();
  std::uint32_t first_odd_run = 0;
  driver().cuMemcpyDtoH(&first_odd_run, first_odd_run_, sizeof(first_odd_run));
  return first_odd_run == 0 ? runs_ : first_odd_run - 1;
}

void RerunMemory::enqueue(Pass pass) {
  if (pieces_.empty()) {
    return;
  }
  std::array<void*, 6> arguments{&table_, &inputs_, &result_, &first_odd_run_, &runs_, &pass};
  driver().cuLaunchKernel(kernel_, pieces_.size(), 1, 1, rerun_block_threads, 1, 1, 0, nullptr,
                          arguments.data(), nullptr);
}

}  // namespace ptxstep
