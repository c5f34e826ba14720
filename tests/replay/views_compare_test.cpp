#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/data/random.hpp"
#include "replay/views/compare.hpp"
#include "tests/replay/views_checks.hpp"

namespace ptxstep::test {
namespace {

template <typename T>
Comparison compare_values(const std::string& view, const std::vector<T>& a, const std::vector<T>& b,
                          const Tolerance& tolerance = {}) {
  return compare(bind_sample(view, blob_holding(a)), bind_sample(view, blob_holding(b)), tolerance);
}

/// Compares 1, 2, 3 and so on with a copy in which one element is negated.
Comparison compare_negated_at(const std::string& view, std::size_t count, std::size_t index) {
  const std::vector<float> a = counting_floats(count);
  std::vector<float> b = a;
  b[index] = -b[index];
  return compare_values(view, a, b);
}

class UnreadableChunks final : public ChunkSource {
 public:
  void read(const Digest& /*id*/, MutableByteSpan /*out*/) const override {
    throw InputError("the chunk is damaged");
  }
};

}  // namespace

TEST_CASE("a comparison gives every figure") {
  const Comparison result = compare_values<float>("f32", {1, 2, -8, 4}, {1, 3, -10, 4});
  CHECK(result.elements == 4);
  CHECK(result.count == 2);
  CHECK(result.max_absolute == 2);
  CHECK(result.max_relative == 0.5);
  CHECK(result.max_ulp == 1 << 22);
  CHECK(result.norm_a == 8);
  CHECK(result.norm_b == 10);
  CHECK(result.norm_difference == 2);
  REQUIRE(result.first);
  CHECK(result.first->index == 1);
  CHECK(result.first->a == "2");
  CHECK(result.first->b_bits == "0x40400000");
  CHECK_FALSE(result.first->row);
  CHECK_FALSE(result.first->position);
}

TEST_CASE("zeros and NaNs differ by their bits unless a tolerance is given") {
  const std::vector<std::uint32_t> a{0x7FC00000, 0, 0x7F800000, 0x7FC00000};
  const std::vector<std::uint32_t> b{0x7FFFFFFF, 0x80000000, 0x7F800000, 0x7FC00000};
  const Comparison exact = compare_values("f32", a, b);
  CHECK(exact.count == 2);
  CHECK(exact.first->index == 0);
  CHECK(exact.nans_a == 2);
  CHECK(exact.infinities_b == 1);
  CHECK(std::isnan(exact.norm_a));
  CHECK(exact.norm_difference == 0);
  const Comparison loose = compare_values("f32", a, b, {.ulp = 0});
  CHECK(loose.count == 0);
  CHECK(loose.tolerated == 2);
  CHECK_FALSE(loose.first);
}

TEST_CASE("no tolerance lets a NaN or an infinity match something else") {
  const float maximum = std::numeric_limits<float>::max();
  const Comparison result = compare_values<float>(
      "f32", {HUGE_VALF, HUGE_VALF, 1, 1}, {maximum, -HUGE_VALF, std::nanf(""), 2},
      {.ulp = ~std::uint64_t{0}, .rtol = 1e300, .atol = 1e300});
  CHECK(result.count == 3);
  CHECK(result.max_absolute == 1);
  CHECK(std::isnan(result.norm_difference));
}

TEST_CASE("an element passes by either tolerance") {
  const std::vector<double> a{1, 100, 0};
  const std::vector<double> b{std::nextafter(1.0, 2.0), 101, 0.25};
  CHECK(compare_values("f64", a, b, {.ulp = 1}).first->index == 1);
  CHECK(compare_values("f64", a, b, {.rtol = 0.01}).first->index == 2);
  CHECK(compare_values("f64", a, b, {.atol = 0.25}).count == 1);
  CHECK(compare_values("f64", a, b, {.rtol = 0.0078125, .atol = 0.25}).tolerated == 3);
  CHECK(std::isinf(compare_values("f64", a, b).max_relative));
}

TEST_CASE("distances are in each type's own units") {
  using Limits = std::numeric_limits<std::int64_t>;
  CHECK(compare_values<std::int64_t>("i64", {Limits::min()}, {Limits::max()}).max_ulp ==
        ~std::uint64_t{0});
  CHECK(compare_values<std::int64_t>("i64", {Limits::max()}, {Limits::max() - 1}).max_absolute ==
        1);
  CHECK(compare_values<std::int8_t>("i8", {-128}, {127}).max_ulp == 255);
  CHECK(compare_values<std::int8_t>("u8", {-128}, {127}).max_ulp == 1);
  CHECK(compare_values<std::uint16_t>("f16", {0x8001}, {0x0002}).max_ulp == 3);
  CHECK(compare_values<std::uint16_t>("bf16", {0x3F80}, {0x3F81}).max_absolute == 0x1p-7);
  CHECK(compare_values<std::uint8_t>("e4m3", {0x7E}, {0x7F}).nans_b == 1);
  CHECK(compare_values<std::uint8_t>("e5m2", {0x7C}, {0x7F}).infinities_a == 1);
  const Comparison complex = compare_values<float>("c64", {3, 4}, {6, 8});
  CHECK(complex.max_absolute == 5);
  CHECK(complex.max_ulp == 1 << 23);
  CHECK(complex.first->b == "6+8i");
}

TEST_CASE("a difference has its view's coordinates, and padding is counted apart") {
  struct Place {
    std::string view;
    std::size_t index;
    std::uint64_t row;
    std::uint64_t column;
    std::size_t padding_index;
  };
  for (const Place& place : std::vector<Place>{
           {"f32[2x3,pitch=4]", 6, 1, 2, 3},
           {"f32[2x2,ld=4,offset=1]", 5, 0, 1, 0},
           {"f32[packed-upper,n=3]", 4, 1, 2, 6},
           {"f32[packed-lower,n=3]", 4, 2, 1, 7},
           {"f32[csr,3x4,rowptr=p1,colind=c1,base=1]", 2, 2, 1, 4},
           {"f32[ell,3x4,width=2,colind=e,pitch=4]", 6, 2, 3, 1},
       }) {
    INFO(place.view);
    const Comparison inside = compare_negated_at(place.view, 8, place.index);
    REQUIRE(inside.first);
    CHECK(inside.first->row == place.row);
    CHECK(inside.first->column == place.column);
    CHECK(inside.differing_bytes_outside == 0);
    const Comparison outside = compare_negated_at(place.view, 8, place.padding_index);
    CHECK(outside.count == 0);
    CHECK(outside.differing_bytes_outside == 1);
  }
  CHECK(compare_negated_at("f32[4,inc=-2]", 8, 2).first->position == 2);
  CHECK(compare_negated_at("f32[4,inc=-2]", 8, 3).differing_bytes_outside == 1);
}

TEST_CASE("bytes that make no pair of elements are not hidden") {
  CHECK(compare_values<char>("u16", {1, 2, 3}, {1, 2, 4}).differing_bytes_outside == 1);
  CHECK(compare_values<float>("f32", {1, 2, 3}, {1, 2}).differing_bytes_outside == 4);
  CHECK(compare_values<float>("f32", {1}, {5, 2}).count == 1);
}

TEST_CASE("pages and bands of rows do not change the figures") {
  constexpr std::size_t rows = 300001;
  const std::vector<float> a = counting_floats(3 * rows);
  std::vector<float> b = a;
  // In different bands, with the lowest index in the later one.
  b[rows - 1] += 1;
  b[rows + 5] += 2;
  b[2 * rows + 5] += 4;
  const Comparison matrix = compare_values("f32[300001x3,ld=300001]", a, b);
  CHECK(matrix.count == 3);
  CHECK(matrix.first->row == rows - 1);
  CHECK(matrix.norm_a == 6 * rows);
  CHECK(matrix.norm_difference == 6);
  const Comparison strided = compare_values("f32[inc=3]", a, b);
  CHECK(strided.count == 2);
  CHECK(strided.norm_difference == 2);
  CHECK(strided.differing_bytes_outside == 1);
}

TEST_CASE("the fast path for f32 vectors agrees with a loop from the definitions") {
  constexpr std::size_t count = 100000;
  const Blob a = random_reals(ElementType::F32, count, 1, -1, 1);
  const Blob b = random_reals(ElementType::F32, count, 2, -2, 2);
  const Bytes bytes_a = a.read_all();
  const Bytes bytes_b = b.read_all();
  const auto ordinal = [](float x) {
    const std::int64_t steps = std::bit_cast<std::int32_t>(std::fabs(x));
    return x < 0 ? -steps : steps;
  };
  Comparison expected;
  for (std::size_t i = 0; i < count; ++i) {
    const auto x = load<float>(bytes_a, 4 * i);
    const auto y = load<float>(bytes_b, 4 * i);
    const double distance = std::fabs(double{x} - y);
    const std::uint64_t ulp = std::abs(ordinal(x) - ordinal(y));
    ++(ulp <= 9000000 || distance <= 0.125 + 0.5 * std::fabs(x) ? expected.tolerated
                                                                : expected.count);
    expected.max_ulp = std::max(expected.max_ulp, ulp);
    expected.max_absolute = std::max(expected.max_absolute, distance);
    expected.max_relative = std::max(expected.max_relative, distance / std::fabs(x));
    expected.norm_b = std::max<double>(expected.norm_b, std::fabs(y));
  }
  const Comparison result = compare(bind_sample("f32", a), bind_sample("f32", b),
                                    {.ulp = 9000000, .rtol = 0.5, .atol = 0.125});
  CHECK(result.count == expected.count);
  CHECK(result.tolerated == expected.tolerated);
  CHECK(result.max_ulp == expected.max_ulp);
  CHECK(result.max_absolute == expected.max_absolute);
  CHECK(result.max_relative == expected.max_relative);
  CHECK(result.norm_b == expected.norm_b);
}

TEST_CASE("zero pages are not read, nor shared ones if so asked") {
  const Blob zeros(8 * gib);
  const Blob a = zeros.with_pages({{99, {1, 1}, std::make_shared<UnreadableChunks>()}});
  const Blob b = a.with_bytes(7 * gib, bytes_of("\1"));
  const Comparison result =
      compare(bind_sample("u64", a), bind_sample("u64", b), {}, Coverage::DifferingPages);
  CHECK(result.count == 1);
  CHECK(result.first->index == 7 * gib / 8);
  CHECK_CONTAINS(error_of([&] { compare(bind_sample("u64", a), bind_sample("u64", b), {}); }),
                 "damaged");
}

}  // namespace ptxstep::test
