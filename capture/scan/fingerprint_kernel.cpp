#include "capture/scan/fingerprint_kernel.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace ptxstep {
namespace {

/// The types that have a loop of their own. A range's `flags` hold its place here.
constexpr std::array looped_types{
    ElementType::BF16, ElementType::F32, ElementType::F16, ElementType::F64, ElementType::E4M3,
    ElementType::E5M2, ElementType::I8,  ElementType::I16, ElementType::I32, ElementType::I64,
    ElementType::U8,   ElementType::U16, ElementType::U32, ElementType::U64};

/// Sets %value from an element's %bits, and for one of 8 bytes its %high bits too.
std::string_view conversion_of(ElementType type) {
  switch (type) {
    using enum ElementType;
      // clang-format off
    case BF16: return "shl.b32 %t, %bits, 16; mov.b32 %value, %t;";
    case F32: return "mov.b32 %value, %bits;";
    case F16: return "cvt.u16.u32 %half, %bits; cvt.f32.f16 %value, %half;";
    case F64: return "mov.b64 %long, {%bits, %high}; cvt.rn.f32.f64 %value, %long;";
    case E5M2: return "shl.b32 %t, %bits, 8; cvt.u16.u32 %half, %t; cvt.f32.f16 %value, %half;";
    // With a zero bit before its exponent, an e4m3 reads as an f16 that is 256 times too small.
    case E4M3: return "cvt.s32.s8 %t, %bits; shl.b32 %t, %t, 7; and.b32 %t, %t, 0xBFFF;"
                      "cvt.u16.u32 %half, %t; cvt.f32.f16 %value, %half;"
                      "mul.f32 %value, %value, 256.0;";
    case I8: return "cvt.rn.f32.s8 %value, %bits;";
    case I16: return "cvt.rn.f32.s16 %value, %bits;";
    case I32: return "cvt.rn.f32.s32 %value, %bits;";
    case I64: return "mov.b64 %long, {%bits, %high}; cvt.rn.f32.s64 %value, %long;";
    case U64: return "mov.b64 %long, {%bits, %high}; cvt.rn.f32.u64 %value, %long;";
    default: return "cvt.rn.f32.u32 %value, %bits;";
      // clang-format on
  }
}

/// Gives a number's odd hash. The kernel's `hash_in_ptx` is the same function.
constexpr std::uint32_t hash_of(std::uint32_t number) {
  std::uint32_t hash = (number + 1) * 0x9E3779B1U;
  hash = (hash ^ (hash >> 15U)) * 0x85EBCA77U;
  return (hash ^ (hash >> 13U)) | 1U;
}

std::string hash_in_ptx(std::string_view name) {
  return fmt::format(R"(
  mad.lo.u32 {0}, {0}, 0x9E3779B1, 0x9E3779B1;
  shr.u32 %u, {0}, 15;
  xor.b32 {0}, {0}, %u;
  mul.lo.u32 {0}, {0}, 0x85EBCA77;
  shr.u32 %u, {0}, 13;
  xor.b32 {0}, {0}, %u;
  or.b32 {0}, {0}, 1;
)",
                     name);
}

/// A place in a vector is hashed as this plus the place, so that it is no vector's number.
constexpr std::uint32_t first_lane_number = 0xF000'0000;

/// Adds an element to the thread's figures. Its weight is the hash of its vector, which is in
/// %place, times that of its place in the vector, which is in `lane`.
std::string addition_of(ElementType type, std::string_view lane) {
  constexpr std::string_view high_half = R"(
  mul.lo.u32 %u, %weight, 0xC2B2AE3D;
  mad.wide.u32 %digest, %high, %u, %digest;)";
  return fmt::format(R"(
  mul.lo.u32 %weight, %place, {};
  mad.wide.u32 %digest, %bits, %weight, %digest;{}
  {}
  fma.rn.f32 %squares, %value, %value, %squares;
  abs.f32 %magnitude, %value;
  max.f32 %greatest, %greatest, %magnitude;
  and.b32 %t, %weight, 0x80000000;
  mov.b32 %u, %value;
  xor.b32 %u, %u, %t;
  mov.b32 %value, %u;
  add.f32 %projection, %projection, %value;
)",
                     lane, size_of(type) == 8 ? high_half : "", conversion_of(type));
}

std::string additions_of_vector(ElementType type) {
  const std::size_t size = size_of(type);
  std::string code;
  for (std::size_t at = 0; at < 16; at += size) {
    code += size < 4 ? fmt::format("  bfe.u32 %bits, %w{}, {}, {};", at / 4, 8 * (at % 4), 8 * size)
                     : fmt::format("  mov.b32 %bits, %w{};", at / 4);
    code += size == 8 ? fmt::format(" mov.b32 %high, %w{};", at / 4 + 1) : "";
    const auto lane = static_cast<std::uint32_t>(at / size);
    code += addition_of(type, std::to_string(hash_of(first_lane_number + lane)));
  }
  return code;
}

/// First the whole vectors of an aligned run, each loaded two turns before it is added. Then any
/// other elements, one by one.
constexpr std::string_view loops_of_a_type = R"(
{{
  sub.s64 %i, %vectors, %first;
  sub.s64 %i, %i, 1;
  setp.lt.s64 %p, %i, 0;
  @%p bra elements;
  mad.lo.u64 %at, %i, 16, %start;
  ld.global.v4.u32 {{%n0, %n1, %n2, %n3}}, [%at];
  mul.lo.s64 %y, %step, -16;
  add.u64 %at, %at, %y;
  setp.ge.s64 %p, %i, %step;
  @%p ld.global.v4.u32 {{%n4, %n5, %n6, %n7}}, [%at];
next_vector:
  mov.b32 %w0, %n0; mov.b32 %w1, %n1; mov.b32 %w2, %n2; mov.b32 %w3, %n3;
  mov.b32 %n0, %n4; mov.b32 %n1, %n5; mov.b32 %n2, %n6; mov.b32 %n3, %n7;
  cvt.u32.u64 %place, %i;
  sub.s64 %i, %i, %step;
  add.u64 %at, %at, %y;
  setp.ge.s64 %p, %i, %step;
  @%p ld.global.v4.u32 {{%n4, %n5, %n6, %n7}}, [%at];
{hash_place}
{add_vector}
  setp.ge.s64 %p, %i, 0;
  @%p bra next_vector;
elements:
  mad.lo.u64 %i, %vectors, {per_vector}, %first;
next_element:
  setp.ge.u64 %p, %i, %count;
  @%p bra combine;
  div.u64 %x, %i, %width;
  mul.lo.u64 %y, %x, %width;
  sub.u64 %y, %i, %y;
  mad.lo.u64 %at, %y, {size}, %start;
  cvt.u32.u64 %t, %x;
  div.u32 %u, %t, %rows;
  rem.u32 %t, %t, %rows;
  cvt.u64.u32 %x, %t;
  mad.lo.u64 %at, %x, %pitch, %at;
  cvt.u64.u32 %x, %u;
  mad.lo.u64 %at, %x, %plane_pitch, %at;
  {load}
  div.u64 %x, %i, {per_vector};
  cvt.u32.u64 %place, %x;
  cvt.u32.u64 %lane, %i;
  rem.u32 %lane, %lane, {per_vector};
  add.u32 %lane, %lane, {first_lane};
{hash_place}
{hash_lane}
{add_element}
  add.u64 %i, %i, %step;
  bra next_element;
}}
)";

constexpr std::string_view fingerprint_kernel = R"(
.visible .entry {name}(.param .align 8 .b8 job[{job_size}]) .maxntid 512, 1, 1 .minnctapersm 3
{{
  .reg .pred %p;
  .reg .b16 %half;
  .reg .b32 %thread, %row, %rows, %kind, %bits, %high, %place, %lane, %weight, %t, %u, %r;
  .reg .b32 %w<4>, %n<8>;
  .reg .b64 %range, %start, %run, %pitch, %plane_pitch, %width, %count, %vectors, %first, %step;
  .reg .b64 %i, %at, %x, %y, %long, %digest, %scratch;
  .reg .f32 %value, %magnitude, %projection, %squares, %greatest;
  .shared .align 16 .b8 warps[512];

  mov.b32 %n4, 0; mov.b32 %n5, 0; mov.b32 %n6, 0; mov.b32 %n7, 0;
  mov.u32 %thread, %tid.x;
  mov.u32 %row, %ctaid.y;
  mov.u64 %range, job;
  mad.wide.u32 %range, %row, 64, %range;
  add.u64 %range, %range, 40;
  ld.param.u64 %start, [%range];
  ld.param.u64 %run, [%range+8];
  ld.param.u64 %pitch, [%range+16];
  ld.param.u64 %plane_pitch, [%range+24];
  ld.param.u32 %rows, [%range+32];
  ld.param.u32 %r, [%range+36];
  ld.param.u32 %kind, [%range+44];
  and.b32 %t, %kind, 255;
  bfind.u32 %t, %t;
  shr.u64 %width, %run, %t;
  bfe.u32 %kind, %kind, 8, 8;
  cvt.u64.u32 %x, %r;
  mul.lo.u64 %count, %width, %x;
  and.b64 %x, %start, 15;
  setp.eq.u64 %p, %x, 0;
  setp.eq.and.u32 %p, %r, 1, %p;
  shr.u64 %vectors, %run, 4;
  selp.u64 %vectors, %vectors, 0, %p;
  mov.u32 %t, %ctaid.x;
  mad.lo.u32 %t, %t, 512, %thread;
  cvt.u64.u32 %first, %t;
  mov.u32 %t, %nctaid.x;
  mul.wide.u32 %step, %t, 512;
  mov.u64 %digest, 0;
  mov.f32 %projection, 0.0;
  mov.f32 %squares, 0.0;
  mov.f32 %greatest, 0.0;
  {wait}
{loops}
combine:
{combine_lanes}
  and.b32 %t, %thread, 31;
  setp.eq.u32 %p, %t, 0;
  mov.u32 %u, warps;
  add.u32 %t, %u, %thread;
  @%p st.shared.u64 [%t], %digest;
  @%p st.shared.v2.f32 [%t+8], {{%projection, %squares}};
  @%p st.shared.f32 [%t+16], %greatest;
  bar.sync 0;
  setp.ge.u32 %p, %thread, 32;
  @%p ret;
  mov.u64 %digest, 0;
  mov.f32 %projection, 0.0;
  mov.f32 %squares, 0.0;
  mov.f32 %greatest, 0.0;
  setp.lt.u32 %p, %thread, 16;
  mad.lo.u32 %t, %thread, 32, %u;
  @%p ld.shared.u64 %digest, [%t];
  @%p ld.shared.v2.f32 {{%projection, %squares}}, [%t+8];
  @%p ld.shared.f32 %greatest, [%t+16];
{combine_lanes}
  setp.ne.u32 %p, %thread, 0;
  @%p ret;

  ld.param.u64 %scratch, [job];
  mad.wide.u32 %scratch, %row, 32, %scratch;
  red.global.add.u64 [%scratch], %digest;
  red.global.add.f32 [%scratch+8], %projection;
  red.global.add.f32 [%scratch+12], %squares;
  mov.b32 %t, %greatest;
  red.global.max.u32 [%scratch+16], %t;
  mov.u32 %u, %nctaid.x;
  sub.u32 %u, %u, 1;
  membar.gl;
  atom.global.inc.u32 %t, [%scratch+20], %u;
  setp.ne.u32 %p, %t, %u;
  @%p ret;

  membar.gl;
  ld.param.u64 %x, [job+8];
  atom.global.add.u32 %r, [%x], 1;
  atom.global.exch.b64 %digest, [%scratch], 0;
  atom.global.exch.b64 %long, [%scratch+8], 0;
  atom.global.exch.b32 %bits, [%scratch+16], 0;
  and.b32 %t, %r, {ring_mask};
  ld.param.u64 %at, [job+16];
  mad.wide.u32 %at, %t, 40, %at;
  ld.param.u64 %x, [job+24];
  st.global.u64 [%at], %x;
  ld.param.u32 %t, [job+32];
  ld.param.u32 %u, [job+36];
  ld.param.u32 %high, [%range+40];
  mad.lo.u32 %u, %u, 65536, %high;
  st.global.v2.u32 [%at+8], {{%t, %u}};
  st.global.u64 [%at+16], %digest;
  st.global.u64 [%at+24], %long;
  st.global.u32 [%at+32], %bits;
  add.u32 %r, %r, 1;
  membar.sys;
  st.volatile.global.u32 [%at+36], %r;
  ret;
}}
)";

constexpr std::string_view combine_lanes = R"(
{
  mov.u32 %r, 16;
again:
  mov.b64 {%t, %u}, %digest;
  shfl.sync.bfly.b32 %t, %t, %r, 31, 0xFFFFFFFF;
  shfl.sync.bfly.b32 %u, %u, %r, 31, 0xFFFFFFFF;
  mov.b64 %x, {%t, %u};
  add.u64 %digest, %digest, %x;
  shfl.sync.bfly.b32 %value, %projection, %r, 31, 0xFFFFFFFF;
  add.f32 %projection, %projection, %value;
  shfl.sync.bfly.b32 %value, %squares, %r, 31, 0xFFFFFFFF;
  add.f32 %squares, %squares, %value;
  shfl.sync.bfly.b32 %value, %greatest, %r, 31, 0xFFFFFFFF;
  max.f32 %greatest, %greatest, %value;
  shr.u32 %r, %r, 1;
  setp.ne.u32 %p, %r, 0;
  @%p bra again;
}
)";

std::string all_loops() {
  std::string code;
  for (std::size_t kind = 0; kind < looped_types.size(); ++kind) {
    const ElementType type = looped_types[kind];
    const std::size_t size = size_of(type);
    const std::string load = size == 8 ? "ld.global.v2.u32 {%bits, %high}, [%at];"
                                       : fmt::format("ld.global.u{} %bits, [%at];", 8 * size);
    code += fmt::format("  setp.ne.u32 %p, %kind, {0};\n  @%p bra not_kind_{0};", kind);
    code += fmt::format(loops_of_a_type, fmt::arg("size", size), fmt::arg("per_vector", 16 / size),
                        fmt::arg("hash_place", hash_in_ptx("%place")),
                        fmt::arg("hash_lane", hash_in_ptx("%lane")),
                        fmt::arg("first_lane", first_lane_number),
                        fmt::arg("add_vector", additions_of_vector(type)), fmt::arg("load", load),
                        fmt::arg("add_element", addition_of(type, "%lane")));
    code += fmt::format("not_kind_{}:\n", kind);
  }
  return code;
}

}  // namespace

void set_fingerprinted(ScanRange& range, std::uint16_t tensor, ElementType type) {
  // A complex number counts as its two parts.
  type = type == ElementType::C64 ? ElementType::F32 : type;
  type = type == ElementType::C128 ? ElementType::F64 : type;
  range.slot = tensor;
  range.element_size = static_cast<std::uint8_t>(size_of(type));
  range.flags =
      static_cast<std::uint8_t>(std::ranges::find(looped_types, type) - looped_types.begin());
}

std::string fingerprint_kernels_ptx(const ScanTarget& target) {
  const std::string loops = all_loops();
  const auto kernel = [&](std::string_view name, std::size_t ranges) {
    return fmt::format(fingerprint_kernel, fmt::arg("name", name), fmt::arg("loops", loops),
                       fmt::arg("job_size", sizeof(FingerprintHeader) + ranges * sizeof(ScanRange)),
                       fmt::arg("combine_lanes", combine_lanes), fmt::arg("wait", target.wait()),
                       fmt::arg("ring_mask", fingerprint_ring_size - 1));
  };
  return std::string(target.header()) + kernel("fingerprint_few", few_scan_ranges) +
         kernel("fingerprint_many", max_scan_ranges);
}

}  // namespace ptxstep
