#include <doctest/doctest.h>

#include "base/text.hpp"
#include "ptx/ir/operation.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

Operation operation_of(std::string_view form) {
  const std::vector<std::string_view> words = split(form, '.');
  return decode_operation(words.front(), std::span(words).subspan(1));
}

TEST_CASE("an operation states its space, scope and semantics") {
  const Operation load = operation_of("ld.acquire.gpu.global.L1::evict_last.u32");
  CHECK(load.is(Category::Load));
  CHECK(load.space == Space::Global);
  CHECK(load.memory_scope == MemoryScope::Gpu);
  CHECK((load.acquires() && !load.releases() && load.is_strong()));

  const Operation atomic = operation_of("atom.acq_rel.cluster.shared::cluster.cas.b64");
  CHECK((atomic.acquires() && atomic.releases() && atomic.has(Modifier::Cas)));
  CHECK((atomic.space == Space::Shared && atomic.reaches_cluster));
  CHECK(atomic.memory_scope == MemoryScope::Cluster);

  const Operation store = operation_of("st.shared::cta.f32");
  CHECK((!store.is_strong() && !store.reaches_cluster));
  CHECK(store.memory_scope == MemoryScope::Unstated);
  CHECK(operation_of("red.add.u32").is_strong());
  CHECK(operation_of("ld.param::func.b32").space == Space::Parameter);
}

TEST_CASE("a copy's space is its destination's") {
  const Operation copy =
      operation_of("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes");
  CHECK(copy.space == Space::Shared);
  CHECK((copy.has(Space::Global) && copy.has(Modifier::Mbarrier)));
}

TEST_CASE("an operation states its types and rounding") {
  const Operation narrowing = operation_of("cvt.rz.ftz.f16.f32");
  CHECK((narrowing.first_type == Type::F16 && narrowing.last_type == Type::F32));
  CHECK(narrowing.rounding == Rounding::TowardZero);
  CHECK(operation_of("add.rn.f32").rounding == Rounding::NearestEven);
  CHECK_FALSE(operation_of("cvt.rni.s32.f32").rounding);
  CHECK_FALSE(operation_of("cvt.rn.satfinite.e4m3x2.f32").first_type);
}

TEST_CASE("an operation states its proxy") {
  CHECK(operation_of("cp.async.ca.shared.global").proxy == Proxy::Generic);
  CHECK(operation_of("cp.async.bulk.global.shared::cta.bulk_group").proxy == Proxy::Async);
  CHECK(operation_of("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16").proxy == Proxy::Async);
  CHECK(operation_of("fence.proxy.async.shared::cta").proxy == Proxy::Async);
  CHECK(operation_of("fence.proxy.alias").proxy == Proxy::Alias);
  CHECK(operation_of("fence.proxy.tensormap::generic.release.gpu").proxy == Proxy::TensorMap);
  CHECK_FALSE(operation_of("fence.acq_rel.gpu").is_proxy_fence());
}

TEST_CASE("an operation knows whether it names anything else") {
  CHECK(operation_of("add.rn.ftz.f32").names_only(Type::F32, {Modifier::Ftz}));
  CHECK_FALSE(operation_of("add.ftz.f32").names_only(Type::F32));
  CHECK_FALSE(operation_of("cvt.f32.f16").names_only(Type::F32));
  CHECK_FALSE(operation_of("max.NaN.f32").names_only(Type::F32));
}

TEST_CASE("a comparison and its opposite are one test") {
  CHECK(operation_of("setp.lt.f32").comparison == operation_of("setp.geu.f32").comparison);
  CHECK(operation_of("setp.lt.s32").comparison != operation_of("setp.le.s32").comparison);
  CHECK(operation_of("mul.hi.u32").comparison == Comparison::None);
}

TEST_CASE("modifiers are decoded in order, and a shape into numbers") {
  using enum Modifier;
  const Operation product = operation_of("mma.sync.m16n8k16.row.col.novel.f32");
  CHECK(product.modifiers == std::vector{Sync, Shape, Row, Col, Unknown, F32});
  CHECK(product.shape == ptx::Shape{16, 8, 16});
  CHECK(parse_modifier("m16n8k0") == Unknown);
  CHECK(parse_modifier("NaN") != parse_modifier("nan"));
}

TEST_CASE("a form can decide the category") {
  CHECK(operation_of("st.bulk.weak.shared::cta").is(Category::Fill));
  CHECK(operation_of("wmma.load.a.sync.aligned.row.m16n16k16.f16").is(Category::MatrixLoad));
  CHECK(operation_of("wmma.store.d.sync.aligned.row.m16n16k16.f32").is(Category::MatrixStore));
  CHECK(operation_of("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32").multiplies_matrices());
  CHECK_FALSE(operation_of("wgmma.fence.sync.aligned").multiplies_matrices());
  CHECK(operation_of("frobnicate.u32").is(Opcode::Unknown));
}

TEST_CASE("an instruction is found in text only as a whole word") {
  CHECK(may_have_instruction("ret;\n\ttex.1d.v4.f32.s32 {a}, [b];", Category::Texture));
  CHECK_FALSE(may_have_instruction("mov.b32 %r1, vertex.x;", Category::Texture));
}

}  // namespace
}  // namespace ptxstep::ptx
