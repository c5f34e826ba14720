#include "capture/scan/scan_kernel.hpp"

#include <fmt/format.h>

namespace ptxstep {
namespace {

// The kernels are PTX, so that they load on any GPU and need no compiler.

/// Scans the range at %range, from vector %first in steps of %step. Sets %nan_at and %inf_at to the
/// complement of this thread's first such address, or to 0, and %is_large to whether it met a large
/// element. With %stops_early, all the block's threads stop once one has seen a NaN.
constexpr std::string_view scan_one_range = R"(
  {
  .reg .pred %q, %is_flat;
  .reg .b32 %size, %bits, %rows, %runs, %row, %plane, %shift, %e, %word;
  .reg .b64 %start, %run, %pitch, %plane_pitch, %infinity, %element_mask, %ones, %sign, %magnitude;
  .reg .b64 %bias, %width, %total, %i, %v, %at, %begin, %end, %t, %u, %hits, %stride, %w<8>;
  .reg .b64 %large, %finite_bias;

  ld.param.u64 %start, [%range];
  ld.param.u64 %run, [%range+8];
  ld.param.u32 %runs, [%range+36];
  ld.param.u32 %word, [%range+44];
  ld.param.u64 %infinity, [%range+48];
  and.b32 %size, %word, 255;
  shl.b32 %bits, %size, 3;
  mov.u64 %nan_at, 0;
  mov.u64 %inf_at, 0;
  mov.pred %is_large, 0;

  // Adding the bias to the magnitudes in a word carries into the sign of each that is large.
  // From the first such element on, the bias is one that does so only for those that are not finite.
  mov.u64 %ones, 1;
  mov.u32 %shift, %bits;
spread:
  shl.b64 %t, %ones, %shift;
  or.b64 %ones, %ones, %t;
  shl.b32 %shift, %shift, 1;
  setp.lt.u32 %q, %shift, 64;
  @%q bra spread;
  sub.u32 %shift, %bits, 1;
  shl.b64 %sign, %ones, %shift;
  not.b64 %magnitude, %sign;
  shl.b64 %element_mask, 1, %shift;
  sub.u64 %element_mask, %element_mask, 1;
  mul.lo.u64 %t, %infinity, %ones;
  sub.u64 %finite_bias, %sign, %t;
  and.b32 %word, %word, 0x2000;
  setp.ne.u32 %q, %word, 0;
  @%q sub.u64 %finite_bias, %finite_bias, %ones;
  ld.param.u32 %e, [%range+60];
  shr.u32 %e, %e, 16;
  cvt.u64.u32 %large, %e;
  shl.b64 %large, %large, 48;
  sub.u32 %shift, 64, %bits;
  shr.u64 %large, %large, %shift;
  mul.lo.u64 %t, %large, %ones;
  sub.u64 %bias, %sign, %t;

  // A run is read as the aligned vectors of 16 bytes that cover it.
  setp.eq.u32 %is_flat, %runs, 1;
  and.b64 %t, %start, 15;
  selp.u64 %t, %t, 15, %is_flat;
  add.u64 %width, %run, %t;
  add.u64 %width, %width, 15;
  shr.u64 %width, %width, 4;
  cvt.u64.u32 %t, %runs;
  mul.lo.u64 %total, %width, %t;
  shl.b64 %stride, %step, 4;
  mov.u64 %i, %first;

next:
  @!%stops_early bra go_on;
  ld.volatile.shared.u32 %e, [has_seen_nan];
  setp.ne.u32 %q, %e, 0;
  @%q bra done;
go_on:
  mad.lo.u64 %t, %step, 3, %i;
  setp.lt.and.u64 %q, %t, %total, %is_flat;
  @!%q bra one_vector;
  and.b64 %at, %start, -16;
  mad.lo.u64 %at, %i, 16, %at;
  ld.global.v2.u64 {%w0, %w1}, [%at];
  add.u64 %at, %at, %stride;
  ld.global.v2.u64 {%w2, %w3}, [%at];
  add.u64 %at, %at, %stride;
  ld.global.v2.u64 {%w4, %w5}, [%at];
  add.u64 %at, %at, %stride;
  ld.global.v2.u64 {%w6, %w7}, [%at];
  mov.u64 %hits, 0;
  TEST_EIGHT_WORDS
  and.b64 %hits, %hits, %sign;
  setp.ne.u64 %q, %hits, 0;
  @%q bra one_vector;
  mad.lo.u64 %i, %step, 4, %i;
  bra next;

one_vector:
  setp.ge.u64 %q, %i, %total;
  @%q bra done;
  mov.u64 %begin, %start;
  mov.u64 %v, %i;
  @%is_flat bra placed;
  ld.param.u64 %pitch, [%range+16];
  ld.param.u64 %plane_pitch, [%range+24];
  ld.param.u32 %rows, [%range+32];
  div.u64 %t, %i, %width;
  mul.lo.u64 %u, %t, %width;
  sub.u64 %v, %i, %u;
  cvt.u32.u64 %row, %t;
  div.u32 %plane, %row, %rows;
  rem.u32 %row, %row, %rows;
  cvt.u64.u32 %t, %row;
  mad.lo.u64 %begin, %t, %pitch, %begin;
  cvt.u64.u32 %t, %plane;
  mad.lo.u64 %begin, %t, %plane_pitch, %begin;
placed:
  add.u64 %i, %i, %step;
  add.u64 %end, %begin, %run;
  and.b64 %at, %begin, -16;
  mad.lo.u64 %at, %v, 16, %at;
  setp.ge.u64 %q, %at, %end;
  @%q bra next;
  ld.global.v2.u64 {%w0, %w1}, [%at];
  mov.u64 %hits, 0;
  TEST_TWO_WORDS
  and.b64 %hits, %hits, %sign;
  setp.eq.u64 %q, %hits, 0;
  @%q bra next;

  mov.u32 %e, 0;
next_element:
  setp.ge.u64 %q, %at, %begin;
  setp.lt.and.u64 %q, %at, %end, %q;
  @!%q bra passed;
  setp.lt.u32 %q, %e, 64;
  selp.u64 %t, %w0, %w1, %q;
  and.b32 %shift, %e, 63;
  shr.u64 %t, %t, %shift;
  and.b64 %t, %t, %element_mask;
  setp.ge.and.u64 %q, %t, %large, !%is_large;
  @%q mov.pred %is_large, 1;
  @%q mov.u64 %bias, %finite_bias;
  setp.gt.u64 %q, %t, %infinity;
  @%q bra is_nan;
  setp.eq.u64 %q, %t, %infinity;
  setp.eq.and.u64 %q, %inf_at, 0, %q;
  setp.eq.and.u32 %q, %word, 0, %q;
  // From the first infinity on, only a NaN stops the quick loop.
  @%q not.b64 %inf_at, %at;
  @%q sub.u64 %bias, %bias, %ones;
passed:
  cvt.u64.u32 %t, %size;
  add.u64 %at, %at, %t;
  add.u32 %e, %e, %bits;
  setp.lt.u32 %q, %e, 128;
  @%q bra next_element;
  bra next;
is_nan:
  not.b64 %nan_at, %at;
  @%stops_early st.volatile.shared.u32 [has_seen_nan], 1;
done:
  }
)";

constexpr std::string_view scan_kernel = R"(
.visible .entry NAME(.param .align 8 .b8 job[JOB_SIZE]) .maxntid 512, 1, 1 .minnctapersm 2
{
  .reg .pred %p, %is_first, %has_range, %is_output, %stops_early, %has_nan, %has_inf, %is_for_nan;
  .reg .pred %read_nan, %read_inf, %saw_inf, %has_arrived, %is_large, %is_unread;
  .reg .b32 %old_exponent, %exponent;
  .reg .b32 %thread, %ranges, %outputs, %options, %flags, %old_nan, %old_site, %origin, %a, %b, %r;
  .reg .b64 %all, %range, %mine, %status, %scratch, %first, %step, %nan_at, %inf_at, %own_nan;
  .reg .b64 %own_inf, %record, %state, %board, %copy, %capacity, %bytes, %x, %y, %z, %from, %to;
  .shared .align 4 .u32 has_seen_nan;
  .shared .align 4 .u32 inherited_site;
  .shared .align 4 .u32 first_output;
  .shared .align 4 .u32 grown_exponent;
  .shared .align 8 .u64 copy_end;

  mov.u32 %thread, %tid.x;
  mov.u32 %outputs, %nctaid.y;
  setp.eq.u32 %is_first, %thread, 0;
  ld.param.u64 %scratch, [job];
  ld.param.u32 %options, [job+76];
  ld.param.u32 %ranges, [job+80];
  mov.u64 %all, job;
  add.u64 %all, %all, 96;

  // Each of the first threads looks after one range's status.
  setp.lt.u32 %has_range, %thread, %ranges;
  setp.lt.u32 %is_output, %thread, %outputs;
  mov.u32 %flags, 0;
  mov.u32 %old_nan, 0;
  mov.u32 %old_site, 0;
  mov.u32 %old_exponent, 0;
  mov.u64 %status, 0;
  WAIT_FOR_OPERATOR
  @!%has_range bra have_status;
  mad.wide.u32 %mine, %thread, 64, %all;
  ld.param.u32 %a, [%mine+40];
  ld.param.u32 %flags, [%mine+44];
  shr.u32 %flags, %flags, 8;
  ld.param.u64 %status, [job+8];
  mad.wide.u32 %status, %a, 16, %status;
  and.b32 %a, %flags, 1;
  setp.ne.u32 %p, %a, 0;
  @%p ld.global.v4.u32 {%old_nan, %old_site, %old_exponent, %a}, [%status];
have_status:
  mov.pred %is_unread, 0;
  ld.param.u32 %a, [job+84];
  setp.eq.u32 %p, %a, 0;
  @%p bra scan_output;
  // The outputs need not be read if the statuses prove them finite.
  ld.param.u32 %b, [job+88];
  mad.lo.u32 %exponent, %a, %old_exponent, %b;
  and.b32 %a, %flags, 6;
  setp.eq.u32 %p, %a, 0;
  @%p mov.u32 %exponent, 0;
  ld.param.u32 %b, [job+92];
  setp.le.u32 %p, %exponent, %b;
  or.b32 %a, %old_nan, %old_site;
  setp.eq.and.u32 %p, %a, 0, %p;
  bar.red.and.pred %is_unread, 0, %p;
  @%is_unread bra take_ticket;

scan_output:
  mov.u32 %r, %ctaid.y;
  mad.wide.u32 %range, %r, 64, %all;
  mov.u32 %a, %ctaid.x;
  mad.lo.u32 %a, %a, 512, %thread;
  cvt.u64.u32 %first, %a;
  mov.u32 %a, %nctaid.x;
  mul.wide.u32 %step, %a, 512;
  mov.pred %stops_early, 0;
  SCAN_ONE_RANGE

  mov.u32 %r, %ctaid.y;
  mad.wide.u32 %x, %r, 32, %scratch;
  vote.sync.any.pred %p, %is_large, 0xFFFFFFFF;
  and.b32 %a, %thread, 31;
  setp.eq.and.u32 %p, %a, 0, %p;
  @%p st.volatile.global.u32 [%x+48], 1;

  // One lane of each warp passes on the warp's lowest addresses.
  or.b64 %x, %nan_at, %inf_at;
  setp.ne.u64 %p, %x, 0;
  vote.sync.any.pred %p, %p, 0xFFFFFFFF;
  @!%p bra take_ticket;
  mov.u32 %r, 16;
combine:
  mov.b64 {%a, %b}, %nan_at;
  shfl.sync.bfly.b32 %a, %a, %r, 31, 0xFFFFFFFF;
  shfl.sync.bfly.b32 %b, %b, %r, 31, 0xFFFFFFFF;
  mov.b64 %x, {%a, %b};
  max.u64 %nan_at, %nan_at, %x;
  mov.b64 {%a, %b}, %inf_at;
  shfl.sync.bfly.b32 %a, %a, %r, 31, 0xFFFFFFFF;
  shfl.sync.bfly.b32 %b, %b, %r, 31, 0xFFFFFFFF;
  mov.b64 %x, {%a, %b};
  max.u64 %inf_at, %inf_at, %x;
  shr.u32 %r, %r, 1;
  setp.ne.u32 %p, %r, 0;
  @%p bra combine;
  and.b32 %a, %thread, 31;
  setp.ne.u32 %p, %a, 0;
  @%p bra take_ticket;
  mov.u32 %r, %ctaid.y;
  mad.wide.u32 %x, %r, 32, %scratch;
  red.global.max.u64 [%x+32], %nan_at;
  red.global.max.u64 [%x+40], %inf_at;

take_ticket:
  bar.sync 0;
  mov.pred %p, 0;
  @!%is_first bra have_ticket;
  mov.u32 %b, %nctaid.x;
  mad.lo.s32 %b, %b, %outputs, -1;
  membar.gl;
  atom.global.inc.u32 %a, [%scratch], %b;
  setp.eq.u32 %p, %a, %b;
  @%p membar.gl;
  st.shared.u32 [has_seen_nan], 0;
  st.shared.u32 [inherited_site], 0;
  st.shared.u32 [first_output], 0xFFFFFFFF;
  st.shared.u64 [copy_end], 0;
have_ticket:
  bar.red.or.pred %p, 0, %p;
  @!%p ret;

  // This is the last block, and the rest is the verdict.
  @%is_first st.shared.u32 [grown_exponent], 0;
  bar.sync 0;
  and.pred %p, %is_unread, %has_range;
  @%p red.shared.max.u32 [grown_exponent], %exponent;
  mov.u64 %own_nan, 0;
  mov.u64 %own_inf, 0;
  mov.u32 %exponent, 0;
  @!%is_output bra gathered;
  mad.wide.u32 %x, %thread, 32, %scratch;
  atom.global.exch.b64 %own_nan, [%x+32], 0;
  atom.global.exch.b64 %own_inf, [%x+40], 0;
  atom.global.exch.b32 %r, [%x+48], 0;
  ld.param.u32 %a, [%mine+44];
  shr.u32 %a, %a, 16;
  ld.param.u32 %b, [%mine+60];
  and.b32 %b, %b, 0xFFFF;
  setp.ne.u32 %p, %r, 0;
  selp.u32 %exponent, %a, %b, %p;
gathered:
  setp.ne.u64 %p, %own_nan, 0;
  bar.red.or.pred %has_nan, 0, %p;
  setp.ne.u64 %p, %own_inf, 0;
  bar.red.or.pred %has_inf, 0, %p;
  @%is_unread ld.shared.u32 %exponent, [grown_exponent];
  ld.param.u32 %origin, [job+72];
  or.pred %p, %has_nan, %has_inf;
  @!%p bra write_status;

  and.b32 %a, %flags, 6;
  setp.ne.u32 %p, %a, 0;
  setp.ne.and.u32 %p, %old_site, 0, %p;
  @%p red.shared.max.u32 [inherited_site], %old_site;
  and.b32 %a, %flags, 2;
  setp.ne.u32 %p, %a, 0;
  setp.ne.and.u32 %read_nan, %old_nan, 0, %p;
  setp.ne.and.u32 %read_inf, %old_site, 0, %p;
  bar.red.or.pred %read_nan, 0, %read_nan;
  bar.red.or.pred %read_inf, 0, %read_inf;
  mov.pred %saw_inf, %read_inf;
  @%read_nan bra settled;

  and.b32 %a, %options, 1;
  setp.ne.and.u32 %is_for_nan, %a, 0, %has_nan;
  and.b32 %a, %options, 2;
  setp.ne.and.u32 %p, %a, 0, %has_inf;
  @%read_inf mov.pred %p, 0;
  or.pred %p, %p, %is_for_nan;
  @%p bra check_inputs;
  // No birth is sought, so any input whose storage has an infinity will do as the source.
  ld.shared.u32 %a, [inherited_site];
  setp.ne.u32 %saw_inf, %a, 0;
  bra settled;

  // A status may be missing, or be of other parts of the storage. So the inputs themselves decide.
check_inputs:
  mov.pred %has_arrived, 0;
  mov.pred %stops_early, 1;
  cvt.u64.u32 %first, %thread;
  mov.u64 %step, 512;
  mov.u32 %r, %outputs;
next_input:
  setp.ge.u32 %p, %r, %ranges;
  @%p bra sighted;
  mad.wide.u32 %range, %r, 64, %all;
  add.u32 %r, %r, 1;
  ld.param.u32 %a, [%range+44];
  and.b32 %a, %a, 0x400;
  setp.eq.u32 %p, %a, 0;
  @%p bra next_input;
  SCAN_ONE_RANGE
  setp.ne.u64 %p, %nan_at, 0;
  bar.red.or.pred %read_nan, 0, %p;
  setp.ne.u64 %p, %inf_at, 0;
  bar.red.or.pred %read_inf, 0, %p;
  or.pred %saw_inf, %saw_inf, %read_inf;
  not.pred %p, %is_for_nan;
  and.pred %p, %p, %read_inf;
  or.pred %p, %p, %read_nan;
  @!%p bra next_input;
  // The input had one. That is news only if its status did not say so.
  selp.u32 %a, %old_nan, %old_site, %read_nan;
  add.u32 %b, %thread, 1;
  setp.eq.u32 %p, %b, %r;
  setp.eq.and.u32 %p, %a, 0, %p;
  bar.red.or.pred %has_arrived, 0, %p;
  @!%has_arrived bra settled;

sighted:
  selp.u32 %a, 0, 1, %is_for_nan;
  @%has_arrived add.u32 %a, %a, 2;
  ld.param.u64 %record, [job+16];
  mad.wide.u32 %record, %a, 40, %record;
  mov.pred %p, 0;
  @!%is_first bra counted;
  atom.global.add.u32 %a, [%record], 1;
  setp.eq.u32 %p, %a, 0;
counted:
  bar.red.or.pred %p, 0, %p;
  @!%p bra settled;

  selp.u64 %z, %own_nan, %own_inf, %is_for_nan;
  setp.ne.u64 %p, %z, 0;
  @%p red.shared.min.u32 [first_output], %thread;
  ld.param.u64 %board, [job+24];
  ld.param.u64 %state, [job+32];
  ld.param.u64 %capacity, [job+48];
  ld.param.u64 %bytes, [job+56];
  setp.ne.and.u64 %p, %bytes, 0, %is_first;
  @%has_arrived bra have_room;
  @!%p bra have_room;
  // A copy does not wrap around the ring's end, and does not reach what the host has yet to read.
claim:
  atom.global.add.u64 %x, [%state+8], 0;
  rem.u64 %y, %x, %capacity;
  sub.u64 %y, %capacity, %y;
  setp.gt.u64 %p, %bytes, %y;
  selp.u64 %y, %y, 0, %p;
  add.u64 %y, %y, %x;
  add.u64 %copy, %y, %bytes;
  ld.volatile.global.u64 %y, [%board+8];
  setp.ne.u64 %p, %x, %y;
  sub.u64 %y, %copy, %y;
  setp.gt.and.u64 %p, %y, %capacity, %p;
  @%p bra have_room;
  atom.global.cas.b64 %y, [%state+8], %x, %copy;
  setp.ne.u64 %p, %x, %y;
  @%p bra claim;
  st.shared.u64 [copy_end], %copy;
have_room:
  bar.sync 0;
  ld.shared.u32 %a, [first_output];
  setp.eq.u32 %p, %a, %thread;
  not.b64 %z, %z;
  @%p st.global.u64 [%record+16], %z;
  ld.shared.u64 %copy, [copy_end];
  setp.eq.u64 %p, %copy, 0;
  @%p bra publish;

  mov.u32 %r, 0;
next_copy:
  setp.ge.u32 %p, %r, %ranges;
  @%p bra publish;
  mad.wide.u32 %range, %r, 64, %all;
  add.u32 %r, %r, 1;
  ld.param.u32 %a, [%range+44];
  and.b32 %a, %a, 0x800;
  setp.eq.u32 %p, %a, 0;
  @%p bra next_copy;
  ld.param.u64 %from, [%range];
  ld.param.u64 %z, [%range+8];
  add.u64 %z, %z, %from;
  ld.param.u32 %a, [%range+32];
  ld.param.u32 %b, [%range+36];
  div.u32 %b, %b, %a;
  sub.u32 %a, %a, 1;
  sub.u32 %b, %b, 1;
  cvt.u64.u32 %x, %a;
  ld.param.u64 %y, [%range+16];
  mad.lo.u64 %z, %x, %y, %z;
  cvt.u64.u32 %x, %b;
  ld.param.u64 %y, [%range+24];
  mad.lo.u64 %z, %x, %y, %z;
  sub.u64 %to, %copy, %bytes;
  rem.u64 %to, %to, %capacity;
  ld.param.u64 %x, [job+40];
  ld.param.u32 %a, [%range+56];
  cvt.u64.u32 %y, %a;
  add.u64 %to, %to, %x;
  add.u64 %to, %to, %y;
  and.b64 %from, %from, -16;
  mad.wide.u32 %from, %thread, 16, %from;
  mad.wide.u32 %to, %thread, 16, %to;
next_piece:
  setp.ge.u64 %p, %from, %z;
  @%p bra next_copy;
  ld.global.v2.u64 {%x, %y}, [%from];
  st.global.v2.u64 [%to], {%x, %y};
  add.u64 %from, %from, 8192;
  add.u64 %to, %to, 8192;
  bra next_piece;

publish:
  bar.sync 0;
  @!%is_first bra settled;
  ld.param.u64 %x, [job+64];
  st.global.u64 [%record+8], %x;
  st.global.u64 [%record+24], %copy;
  ld.shared.u32 %a, [inherited_site];
  selp.u32 %b, 1, 0, %saw_inf;
  st.global.v2.u32 [%record+32], {%a, %b};
  atom.global.add.u32 %a, [%state], 1;
  add.u32 %a, %a, 1;
  membar.sys;
  st.volatile.global.u32 [%record+4], %a;
  membar.sys;
  st.volatile.global.u32 [%board], %a;

settled:
  ld.shared.u32 %a, [inherited_site];
  setp.ne.and.u32 %p, %a, 0, %saw_inf;
  selp.u32 %origin, %a, %origin, %p;

  // Outputs may share a storage. So the one that replaces its status goes before those that add.
write_status:
  setp.ne.u64 %has_nan, %own_nan, 0;
  setp.ne.u64 %has_inf, %own_inf, 0;
  selp.u32 %a, 1, 0, %has_nan;
  selp.u32 %b, %origin, 0, %has_inf;
  and.b32 %r, %flags, 64;
  setp.ne.u32 %p, %r, 0;
  @%p mov.u32 %exponent, 0xFFFF;
  and.b32 %r, %flags, 16;
  setp.eq.and.u32 %p, %r, 0, %is_output;
  @%p st.global.v4.u32 [%status], {%a, %b, %exponent, %r};
  bar.sync 0;
  @%p ret;
  @%has_nan st.volatile.global.u32 [%status], %a;
  @%has_inf st.volatile.global.u32 [%status+4], %b;
  @%is_output red.global.max.u32 [%status+8], %exponent;
  ret;
}
)";

std::string with_all(std::string_view text, std::string_view word, std::string_view replacement) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(word)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + word.size());
  }
  return result.append(text);
}

std::string test_of_words(int count) {
  std::string code;
  for (int i = 0; i < count; ++i) {
    code += fmt::format(
        "and.b64 %t, %w{}, %magnitude; add.u64 %t, %t, %bias; or.b64 %hits, %hits, %t;\n", i);
  }
  return code;
}

std::string kernel_for(const ScanTarget& target, std::string_view name, std::size_t ranges) {
  std::string code = with_all(scan_kernel, "SCAN_ONE_RANGE", scan_one_range);
  code = with_all(code, "TEST_EIGHT_WORDS", test_of_words(8));
  code = with_all(code, "TEST_TWO_WORDS", test_of_words(2));
  code = with_all(code, "WAIT_FOR_OPERATOR", target.wait());
  code = with_all(code, "NAME", name);
  return with_all(code, "JOB_SIZE",
                  std::to_string(sizeof(ScanHeader) + ranges * sizeof(ScanRange)));
}

}  // namespace

std::string scan_kernels_ptx(const ScanTarget& target) {
  return std::string(target.header()) + kernel_for(target, "scan_few", few_scan_ranges) +
         kernel_for(target, "scan_many", max_scan_ranges);
}

}  // namespace ptxstep
