#include "capture/frameworks/common/collective_results.hpp"

#include <doctest/doctest.h>

namespace ptxstep {
namespace {

constexpr DeviceAddress bucket_address{0x7000'0000};
constexpr std::int64_t bucket_floats = 100;
constexpr std::uint64_t bucket_bytes = 4 * bucket_floats;

/// An operator on `count` floats of the bucket.
std::unique_ptr<OperatorRecord> on_bucket(const char* name, TensorRole role,
                                          std::uint64_t first = 0,
                                          std::int64_t count = bucket_floats) {
  auto record = std::make_unique<OperatorRecord>();
  record->reset(intern(name));
  const std::array<std::int64_t, 1> shape{count};
  const std::array<std::int64_t, 1> strides{1};
  record->add_argument({intern("self"), -1, role},
                       {.storage = {bucket_address.value, bucket_address.value + bucket_bytes},
                        .address = bucket_address + 4 * first,
                        .type = ElementType::F32,
                        .shape = shape,
                        .strides = strides},
                       0);
  return record;
}

TEST_CASE("a collective's result is kept until it is first used") {
  PoolMap pools;
  pools.add_segment(bucket_address, mib);
  pools.add_block(bucket_address, bucket_bytes);
  CollectiveResults results(pools);
  CHECK(results.add(*on_bucket("c10d::allreduce_", TensorRole::Unstated, 0, 60)).empty());
  const auto reader = on_bucket("aten::div_", TensorRole::InPlace, 59, 1);

  SUBCASE("it is read once, and not by an operator on the rest of its storage") {
    CHECK(results.take_used_by(*on_bucket("aten::sum", TensorRole::Input, 60, 40)).read.empty());
    const CollectiveResults::Results read = results.take_used_by(*reader).read;
    REQUIRE(read.size() == 1);
    CHECK(*read[0].record->name() == "c10d::allreduce_");
    CHECK(read[0].call == 1);
    CHECK(read[0].record->describe(pools).tensors.at(0).element_count() == 60);
  }
  SUBCASE("the collective's own copy is no use") {
    const auto copy = on_bucket("aten::copy_", TensorRole::Output);
    CHECK(results.is_delivery(*copy));
    CHECK(results.take_used_by(*copy).lost.empty());
    CHECK(results.take_used_by(*reader).read.size() == 1);
  }
  SUBCASE("it is lost when it is overwritten") {
    CHECK(results.take_used_by(*on_bucket("aten::zero_", TensorRole::Output)).lost.size() == 1);
  }
  SUBCASE("it is lost when its memory goes to another tensor") {
    pools.remove_block(bucket_address);
    pools.add_block(bucket_address, bucket_bytes);
    CHECK(results.take_used_by(*reader).lost.size() == 1);
  }
  SUBCASE("another collective displaces it") {
    CHECK(results.add(*on_bucket("c10d::send", TensorRole::Input)).size() == 1);
  }
  CHECK(results.is_empty());
}

}  // namespace
}  // namespace ptxstep
