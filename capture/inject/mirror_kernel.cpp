#include "capture/inject/mirror_kernel.hpp"

#include <fmt/format.h>

namespace ptxstep {
namespace {

// Each warp holds 4 KiB of the page in registers, as eight rows, and writes them only if their hash
// is not that of the slot. Most memory does not change, so this moves half as much as a copy.
constexpr const char* mirror_text = R"(
.version 6.3
.target sm_50
.address_size 64

.visible .entry mirror_pages(.param .align 8 .b8 job[824]) .reqntid 512, 1, 1
{{
  .shared .align 4 .b32 chosen_slot;
  .reg .pred %p, %first, %whole, %keep, %placed, %row<8>;
  .reg .b32 %thread, %lane, %warp, %page, %counter, %slot, %slots, %at, %length, %aligned;
  .reg .b32 %a, %b, %c, %d;
  .reg .b64 %arena, %range, %from, %to, %hash, %x, %y, %low<8>, %high<8>;

  mov.u32 %thread, %tid.x;
  mov.u32 %page, %ctaid.x;
  setp.eq.u32 %first, %thread, 0;
  ld.param.u64 %arena, [job];
  ld.param.v2.u32 {{%counter, %slots}}, [job+24];
  setp.eq.u32 %placed, %counter, 2;
  setp.eq.and.u32 %p, %page, 0, %first;
  @!%p bra find_range;
  ld.param.u64 %x, [job+8];
  ld.param.u64 %y, [job+16];
  st.volatile.global.u64 [%x], %y;
  xor.b32 %a, %counter, 1;
  mad.wide.u32 %x, %a, 4, %arena;
  st.global.u32 [%x], 0;

find_range:
  ld.param.u32 %a, [job+32];
  setp.eq.u32 %p, %a, -1;
  @%p ret;
  add.u32 %page, %page, %a;
  mov.u64 %range, job;
  add.u64 %range, %range, 8;
next_range:
  add.u64 %range, %range, 24;
  ld.param.u32 %a, [%range+24];
  setp.le.u32 %p, %a, %page;
  @%p bra next_range;
  ld.param.v2.u32 {{%a, %slot}}, [%range];
  sub.u32 %a, %page, %a;
  add.u32 %slot, %slot, %a;
  mul.wide.u32 %x, %a, 65536;
  ld.param.u64 %from, [%range+8];
  add.u64 %from, %from, %x;
  ld.param.u64 %y, [%range+16];
  sub.u64 %y, %y, %x;
  min.u64 %y, %y, 65536;
  cvt.u32.u64 %length, %y;
  and.b64 %x, %from, 15;
  setp.eq.u64 %p, %x, 0;
  and.b32 %aligned, %length, -16;
  selp.u32 %aligned, %aligned, 0, %p;
  setp.eq.u32 %whole, %aligned, 65536;

  and.b32 %lane, %thread, 31;
  shr.u32 %warp, %thread, 5;
  shl.b32 %at, %lane, 4;
  mad.lo.u32 %at, %warp, 4096, %at;
  mad.wide.u32 %x, %at, 1, %from;
  {load_rows}
  @%placed bra has_slot;

  mov.u64 %y, 0;
  {or_rows}
  setp.ne.or.u64 %p, %y, 0, !%whole;
  bar.red.or.pred %keep, 0, %p;
  @!%first bra await_slot;
  mov.u32 %slot, -1;
  mad.wide.u32 %x, %counter, 4, %arena;
  @%keep atom.global.add.u32 %slot, [%x], 1;
  st.shared.u32 [chosen_slot], %slot;
await_slot:
  bar.sync 0;
  ld.shared.u32 %slot, [chosen_slot];

has_slot:
  mad.wide.u32 %x, %page, 4, %arena;
  @%first st.global.u32 [%x+256], %slot;
  setp.ge.u32 %p, %slot, %slots;
  @%p ret;
  add.u64 %arena, %arena, 33554432;
  mad.wide.u32 %to, %slot, 65536, %arena;
  mad.wide.u32 %range, %slots, 65536, %arena;
  mad.wide.u32 %range, %slot, 128, %range;
  mad.wide.u32 %range, %warp, 8, %range;
  ld.global.u64 %y, [%range];

  mad.wide.u32 %hash, %lane, 0x9E3779B9, 0x243F6A8885A308D3;
  {hash_rows}
  mov.b64 {{%a, %b}}, %hash;
  {join_lanes}
  or.b32 %a, %a, 1;
  mov.b64 %hash, {{%a, %b}};
  setp.eq.and.u64 %p, %hash, %y, %whole;
  vote.sync.all.pred %p, %p, -1;
  @%p ret;

  selp.u64 %hash, %hash, 0, %whole;
  st.global.u64 [%range], %hash;
  mad.wide.u32 %x, %at, 1, %to;
  {store_rows}
  add.u32 %at, %aligned, %thread;
next_byte:
  setp.ge.u32 %p, %at, %length;
  @%p ret;
  mad.wide.u32 %x, %at, 1, %from;
  ld.global.u8 %a, [%x];
  mad.wide.u32 %x, %at, 1, %to;
  st.global.u8 [%x], %a;
  add.u32 %at, %at, 512;
  bra next_byte;
}}
)";

/// The text for each of a warp's rows, with its number as {0} and its offset as {1}.
std::string for_each_row(std::string_view text) {
  std::string rows;
  for (int row = 0; row < 8; ++row) {
    rows += fmt::format(fmt::runtime(text), row, row * 512) + '\n';
  }
  return rows;
}

/// Both halves of a 128-bit product, so that every bit of the word reaches every bit of the hash.
std::string mix_into_hash(std::string_view word) {
  return fmt::format(
      "xor.b64 %x, %hash, {}; mul.hi.u64 %hash, %x, 0xD6E8FEB86659FD93;"
      "mul.lo.u64 %x, %x, 0xD6E8FEB86659FD93; xor.b64 %hash, %hash, %x;",
      word);
}

}  // namespace

std::string mirror_ptx() {
  std::string join_lanes;
  for (int distance = 1; distance < 32; distance *= 2) {
    join_lanes += fmt::format(
        "shfl.sync.bfly.b32 %c, %a, {0}, 31, -1; shfl.sync.bfly.b32 %d, %b, {0}, 31, -1;"
        "add.u32 %a, %a, %c; add.u32 %b, %b, %d;\n",
        distance);
  }
  return fmt::format(
      fmt::runtime(mirror_text),
      fmt::arg("load_rows",
               for_each_row("add.u32 %a, %at, {1}; setp.lt.u32 %row{0}, %a, %aligned;"
                            "@%row{0} ld.global.cs.v2.u64 {{%low{0}, %high{0}}}, [%x+{1}];")),
      fmt::arg("or_rows", for_each_row("or.b64 %y, %y, %low{0}; or.b64 %y, %y, %high{0};")),
      fmt::arg("hash_rows", for_each_row(mix_into_hash("%low{0}") + mix_into_hash("%high{0}"))),
      fmt::arg("join_lanes", join_lanes),
      fmt::arg("store_rows",
               for_each_row("@%row{0} st.global.cs.v2.u64 [%x+{1}], {{%low{0}, %high{0}}};")));
}

}  // namespace ptxstep
