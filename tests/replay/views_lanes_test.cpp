// Long runs of consecutive elements are compared with vector instructions, and the rest one by one.
// Laying the same values out in both ways holds each against the other.

#include <cmath>
#include <random>

#include "base/text.hpp"
#include "replay/views/compare.hpp"
#include "tests/replay/views_checks.hpp"

namespace ptxstep::test {
namespace {

constexpr std::size_t lane_test_rows = 5;
constexpr std::size_t lane_test_columns = 27;

/// Ordinary values, their neighbours, and if `any_bits` also extremes, NaNs and infinities.
std::pair<Bytes, Bytes> awkward_pairs(ElementType type, bool any_bits, std::mt19937_64& random) {
  const std::size_t size = size_of(type);
  const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
  const auto draw = [&]() -> std::uint64_t {
    const std::uint64_t some_sign = random() % 2 * sign;
    if (!any_bits) {
      return some_sign | (random() % (sign / 2));
    }
    // Ones from the top of the exponent down give zero, each format's infinity, and NaNs.
    const std::uint64_t leading_ones = (sign - 1) & ~((sign - 1) >> (random() % 13));
    return random() % 4 == 0 ? some_sign | leading_ones : random();
  };
  std::pair<Bytes, Bytes> sides;
  for (std::size_t i = 0; i < lane_test_rows * lane_test_columns; ++i) {
    const std::uint64_t a = draw();
    const std::uint64_t b = random() % 3 == 0 ? draw() : a ^ (random() % 4);
    for (std::size_t byte = 0; byte < size; ++byte) {
      sides.first.push_back(static_cast<std::byte>(a >> (8 * byte)));
      sides.second.push_back(static_cast<std::byte>(b >> (8 * byte)));
    }
  }
  return sides;
}

/// Element (row, column) of `bytes` goes to row * row_step + column * column_step.
Blob laid_out(const Bytes& bytes, std::size_t size, std::size_t row_step, std::size_t column_step) {
  Bytes out(2 * bytes.size());
  for (std::size_t i = 0; i < bytes.size() / size; ++i) {
    const std::size_t place =
        i / lane_test_columns * row_step + i % lane_test_columns * column_step;
    std::memcpy(&out[place * size], &bytes[i * size], size);
  }
  return Blob::from_bytes(out);
}

/// Norms are rounded, because a row's terms are added in another order.
std::string every_figure(const Comparison& c) {
  return fmt::format("{} {} {} {} {} norms {:.11g} {:.11g} {:.11g} unusual {} {} {} {}", c.count,
                     c.tolerated, c.max_absolute, c.max_relative, c.max_ulp, std::fabs(c.norm_a),
                     std::fabs(c.norm_b), std::fabs(c.norm_difference), c.nans_a, c.nans_b,
                     c.infinities_a, c.infinities_b);
}

void check_layouts_agree(ElementType type, const std::pair<Bytes, Bytes>& sides,
                         const Tolerance& tolerance) {
  const auto as = [&](std::string_view shape, std::size_t row_step, std::size_t column_step) {
    const std::string view = fmt::format("{}[{}]", to_string(type), shape);
    return compare(bind_sample(view, laid_out(sides.first, size_of(type), row_step, column_step)),
                   bind_sample(view, laid_out(sides.second, size_of(type), row_step, column_step)),
                   tolerance);
  };
  const Comparison dense = as("135", 27, 1);
  const Comparison spread = as("135,inc=2", 54, 2);
  CHECK(every_figure(dense) == every_figure(spread));
  REQUIRE(dense.first);
  CHECK(dense.first->index == spread.first->position);
  CHECK(every_figure(as("5x27", 27, 1)) == every_figure(as("5x27,ld=5", 1, 5)));
  CHECK(every_figure(as("5x27,pitch=28", 28, 1)) == every_figure(as("5x27,ld=5", 1, 5)));
  CHECK(every_figure(as("27x5,ld=27", 27, 1)) == every_figure(as("27x5,pitch=6", 1, 6)));
}

}  // namespace

TEST_CASE("vector instructions give the figures of the general loop for every type") {
  std::mt19937_64 random(1);
  for (const std::string& name : element_type_names()) {
    const ElementType type = *parse_element_type(name);
    for (int round = 0; round < 8 && class_of(type) != ElementClass::Complex; ++round) {
      INFO(name, " in round ", round);
      const auto sides = awkward_pairs(type, round % 2 == 1, random);
      check_layouts_agree(type, sides, {});
      check_layouts_agree(type, sides, {.ulp = 1});
      check_layouts_agree(type, sides, {.rtol = 0.01, .atol = 1e-30});
    }
  }
}

TEST_CASE("a wide matrix is shared among threads without changing its figures") {
  constexpr std::size_t line = 3 * mib / 2 + 1;
  constexpr std::size_t pitch = line + 7;
  const std::vector<float> a(2 * pitch, 1);
  std::vector<float> b = a;
  b[line - 1] = 3;
  b[line] = 2;  // Padding, in which two bytes differ.
  b[pitch] = -4;
  b[pitch + line - 1] = 9;
  const Blob of_a = blob_holding(a);
  const Blob of_b = blob_holding(b);
  const auto as = [&](const std::string& view) {
    return compare(bind_sample(view, of_a), bind_sample(view, of_b), {});
  };
  const Comparison one_row = as(fmt::format("f32[1x{}]", 2 * pitch));
  CHECK(one_row.count == 4);
  CHECK(one_row.norm_a == 2 * pitch);
  CHECK(one_row.norm_difference == 16);
  const Comparison rows = as(fmt::format("f32[2x{},pitch={}]", line, pitch));
  CHECK(rows.count == 3);
  CHECK(rows.norm_b == line + 11);
  CHECK(rows.differing_bytes_outside == 2);
  const Comparison short_rows = as(fmt::format("f32[{}x3,offset=1]", 2 * pitch / 3));
  CHECK(short_rows.count == 4);
  CHECK(short_rows.norm_a == 3);
  CHECK(short_rows.norm_difference == 8);
  const Comparison columns = as(fmt::format("f32[1001x{},ld=1001]", 2 * pitch / 1001));
  CHECK(columns.first->row == (line - 1) % 1001);
  CHECK(columns.norm_a == 2 * pitch / 1001);
}

}  // namespace ptxstep::test
