#include "capture/protocol/transfer_kernels.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

/// Returns a kernel in which each thread writes one byte at a time. `fetch` is the PTX that
/// computes the byte.
std::string transfer_kernel(std::string_view name, std::string_view fetch) {
  return fmt::format(R"(
.visible .entry {0}(.param .u64 to, .param .u64 to_pitch, .param .u64 from, .param .u64 from_pitch,
                    .param .u64 width, .param .u64 rows, .param .u64 planes,
                    .param .u64 to_height, .param .u64 from_height)
{{
  .reg .pred %done;
  .reg .b32 %a, %b, %value;
  .reg .b64 %i, %step, %count, %width, %rows, %plane, %row, %column, %x, %y;
  mov.u32 %a, %ctaid.x;
  mov.u32 %b, %tid.x;
  cvt.u64.u32 %i, %b;
  mad.wide.u32 %i, %a, 256, %i;
  mov.u32 %a, %nctaid.x;
  mul.wide.u32 %step, %a, 256;
  ld.param.u64 %width, [width];
  ld.param.u64 %rows, [rows];
  ld.param.u64 %count, [planes];
  mul.lo.u64 %count, %count, %rows;
  mul.lo.u64 %count, %count, %width;
next:
  setp.ge.u64 %done, %i, %count;
  @%done ret;
  div.u64 %row, %i, %width;
  rem.u64 %column, %i, %width;
  div.u64 %plane, %row, %rows;
  rem.u64 %row, %row, %rows;
  ld.param.u64 %x, [from];
  ld.param.u64 %y, [from_pitch];
  {1}
  ld.param.u64 %x, [to_height];
  mad.lo.u64 %row, %plane, %x, %row;
  ld.param.u64 %x, [to];
  ld.param.u64 %y, [to_pitch];
  mad.lo.u64 %x, %row, %y, %x;
  add.u64 %x, %x, %column;
  st.global.u8 [%x], %value;
  add.u64 %i, %i, %step;
  bra next;
}}
)",
                     name, fetch);
}

constexpr std::string_view fetch_for_copy = R"({
    .reg .b64 %line;
    ld.param.u64 %line, [from_height];
    mad.lo.u64 %line, %plane, %line, %row;
    mad.lo.u64 %x, %line, %y, %x;
  }
  add.u64 %x, %x, %column;
  ld.global.u8 %value, [%x];)";

constexpr std::string_view fetch_for_set = R"(rem.u64 %y, %column, %y;
  cvt.u32.u64 %a, %y;
  shl.b32 %a, %a, 3;
  shr.u64 %x, %x, %a;
  cvt.u32.u64 %value, %x;)";

}  // namespace

LaunchShape TransferParameters::shape() const {
  const std::uint64_t blocks = divide_up(width * rows * planes, 256);
  return {.grid = {static_cast<std::uint32_t>(std::clamp<std::uint64_t>(blocks, 1, 4096))},
          .block = {256}};
}

std::vector<Parameter> TransferParameters::layout() {
  std::vector<Parameter> parameters;
  for (std::uint32_t at = 0; at < sizeof(TransferParameters); at += sizeof(std::uint64_t)) {
    parameters.push_back({.offset = at, .size = sizeof(std::uint64_t)});
  }
  return parameters;
}

std::string transfer_kernels_ptx() {
  return ".version 6.3\n.target sm_50\n.address_size 64\n" +
         transfer_kernel(graph_copy_kernel, fetch_for_copy) +
         transfer_kernel(graph_set_kernel, fetch_for_set);
}

}  // namespace ptxstep
