// The scan and fingerprint kernels, run on the CPU device.

#include <cmath>
#include <numeric>
#include <random>

#include <doctest/doctest.h>

#include "capture/scan/fingerprint_kernel.hpp"
#include "capture/scan/growth.hpp"
#include "capture/scan/scan_plan.hpp"
#include "harness/cpu/cpu_device.hpp"
#include "harness/data/element.hpp"
#include "snapshot/model/fingerprint.hpp"

namespace ptxstep {
namespace {

/// One buffer holds everything. These are offsets in it.
constexpr DeviceAddress scan_base{0x7F00'0000'0000};
constexpr std::uint64_t scratch_at = 0;
constexpr std::uint64_t statuses_at = 1024;
constexpr std::uint64_t records_at = 2048;
constexpr std::uint64_t board_at = 3072;
constexpr std::uint64_t state_at = 3200;
constexpr std::uint64_t arena_at = 4096;
constexpr std::uint64_t arena_bytes = 4096;
constexpr std::uint64_t storages_at = 8192;
constexpr std::uint64_t scan_memory_size = 512 * kib;

struct Elements {
  std::uint32_t slot = 0;
  ByteRange storage;
  std::uint64_t offset = 0;
  ElementType type = ElementType::F32;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;

  std::uint64_t address_of(std::vector<std::int64_t> position) const {
    const std::int64_t index =
        std::inner_product(position.begin(), position.end(), strides.begin(), std::int64_t{0});
    return storage.begin + (offset + static_cast<std::uint64_t>(index)) * size_of(type);
  }
};

using Use = std::pair<Elements, TensorRole>;
constexpr TensorRole as_input = TensorRole::Input;
constexpr TensorRole as_output = TensorRole::Output;

constexpr std::uint32_t seeks_both = ScanHeader::SeeksNan | ScanHeader::SeeksInfinity;

class ScannedProgram {
 public:
  Elements array(std::int64_t count, ElementType type = ElementType::F32) {
    const std::uint64_t begin = scan_base.value + used_;
    const std::uint64_t size = static_cast<std::uint64_t>(count) * size_of(type);
    used_ += align_up(size, 512);
    return {next_slot_++, {begin, begin + size}, 0, type, {count}, {1}};
  }

  MutableByteSpan bytes_at(std::uint64_t address, std::uint64_t size) {
    return MutableByteSpan(memory_).subspan(address - scan_base.value, size);
  }
  void set(const Elements& array, const std::vector<std::int64_t>& position, double value) {
    const MutableByteSpan bytes = bytes_at(array.address_of(position), size_of(array.type));
    is_integer(array.type)
        ? encode_integer(array.type, static_cast<std::uint64_t>(std::llround(value)), bytes)
        : encode_real(array.type, value, bytes);
  }

  /// Scans an operator at a site, and returns its plan. Each site starts with no records.
  PlannedScan scan(std::uint32_t site, const std::vector<Use>& uses,
                   std::uint32_t flags = seeks_both, Growth growth = {}) {
    std::vector<ScannedTensor> tensors;
    for (const auto& [each, role] : uses) {
      const TensorView view{nullptr,   each.storage, {each.address_of({})},
                            each.type, each.shape,   each.strides};
      tensors.push_back({view, role, -1, each.slot, scanned_.contains(each.slot)});
    }
    const PlannedScan plan = plan_scans(tensors, arena_bytes).value().at(0);
    if (std::exchange(site_, site) != site) {
      std::ranges::fill(bytes_at(scan_base.value + records_at, 256), std::byte{0});
    }
    run(plan, flags, growth);
    for (const auto& [each, role] : uses) {
      if (role != as_input) {
        scanned_.insert(each.slot);
      }
    }
    return plan;
  }

  Fingerprint fingerprint(const Elements& array) {
    const std::uint64_t base = scan_base.value;
    FingerprintJob job{{base + scratch_at, base + state_at, base + arena_at, 900, 7, 2}};
    job.ranges[0] = range_of({nullptr,
                              array.storage,
                              {array.address_of({})},
                              array.type,
                              array.shape,
                              array.strides})
                        .value();
    set_fingerprinted(job.ranges[0], 3, array.type);
    const auto count = load<std::uint32_t>(memory_, state_at);
    run("fingerprint", job, 1, blocks_for_each(std::span(job.ranges).first(1), 3), 1);
    const auto made = load<Fingerprint>(memory_, arena_at + count * sizeof(Fingerprint));
    CHECK(std::tuple(made.first_launch, made.op, made.tensor, made.launches, made.order) ==
          std::tuple(900, 7, 3, 2, count + 1));
    return made;
  }

  SightingRecord record(Sighting kind) const {
    return load<SightingRecord>(
        memory_, records_at + static_cast<std::size_t>(kind) * sizeof(SightingRecord));
  }
  std::array<std::uint32_t, sighting_kinds> counts() const {
    return {record(Sighting::NanBorn).count, record(Sighting::InfinityBorn).count,
            record(Sighting::NanArrived).count, record(Sighting::InfinityArrived).count};
  }
  std::uint32_t exponent_of(const Elements& array) const {
    return load<StorageStatus>(memory_, statuses_at + array.slot * sizeof(StorageStatus)).exponent;
  }
  void release(std::uint64_t end) { store(memory_, board_at + offsetof(ScanBoard, released), end); }

 private:
  void run(const PlannedScan& plan, std::uint32_t flags, Growth growth) {
    const std::uint64_t base = scan_base.value;
    ScanJob job{{base + scratch_at, base + statuses_at, base + records_at, base + board_at,
                 base + state_at, base + arena_at, arena_bytes, plan.copy_bytes, 77, site_, flags,
                 static_cast<std::uint32_t>(plan.ranges.size()), growth}};
    std::ranges::copy(plan.ranges, job.ranges.begin());
    run("scan", job, plan.ranges.size(), plan.blocks_for_each_output(), plan.outputs);
  }

  template <typename Job>
  void run(const std::string& kernel, const Job& job, std::size_t ranges, unsigned columns,
           std::size_t rows) {
    const bool is_small = ranges <= few_scan_ranges;
    const auto size = static_cast<std::uint32_t>(
        sizeof(job.header) + (is_small ? few_scan_ranges : max_scan_ranges) * sizeof(ScanRange));
    const ByteSpan bytes = std::as_bytes(std::span(&job, 1)).first(size);
    static const auto code = std::make_shared<const Code>(
        Code{.name = kernel,
             .ptx = Blob::from_bytes(
                 bytes_of(kernel == "scan" ? scan_kernels_ptx({}) : fingerprint_kernels_ptx({})))});
    static const std::unique_ptr<Device> cpu = open_cpu({.threads = 1});
    const Launch launch{
        .code = code,
        .kernel = kernel + (is_small ? "_few" : "_many"),
        .shape = {{columns, static_cast<std::uint32_t>(rows)}, {scan_block_size}},
        .parameter_bytes = {bytes.begin(), bytes.end()},
        .parameters = {{.size = size}},
        .buffers = {{"all", scan_base, MemoryKind::Device, Blob::from_bytes(memory_)}}};
    const Outcome outcome = cpu->run(launch);
    REQUIRE_MESSAGE(!outcome.fault, outcome.fault.value_or(Finding()).message);
    memory_ = outcome.contents_after(launch, 0).read_all();
    CHECK(is_all_zero(ByteSpan(memory_).subspan(scratch_at, statuses_at)));
  }

  Bytes memory_ = Bytes(scan_memory_size);
  std::uint64_t used_ = storages_at;
  std::uint32_t next_slot_ = 0;
  std::uint32_t site_ = 0;
  std::set<std::uint32_t> scanned_;
};

using Counts = std::array<std::uint32_t, sighting_kinds>;
constexpr Counts no_sighting{};
constexpr Counts nan_born{1, 0, 0, 0};
constexpr Counts infinity_born{0, 1, 0, 0};

TEST_CASE("a scan finds the first NaN or infinity among a view's elements, and no other") {
  std::mt19937 random(5);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % limit);
  };
  using enum ElementType;
  for (int trial = 0; trial < 60; ++trial) {
    const ElementType type = std::array{F16, BF16, F32, F64, E5M2, E4M3}.at(trial % 6);
    ScannedProgram program;
    const std::int64_t rows = 1 + below(4);
    const std::int64_t columns = 1 + below(trial % 4 == 0 ? 3000 : 20);
    const std::int64_t pitch = columns + below(2) * below(9);
    const std::int64_t plane = rows * pitch + below(2) * below(9);
    Elements view = program.array(2 * plane + 40, type);
    // Everything around the view is NaN, and the view holds the largest finite value.
    std::ranges::fill(program.bytes_at(view.storage.begin, view.storage.size()), std::byte{0xFF});
    view.offset = static_cast<std::uint64_t>(below(20));
    view.shape = {columns, 2, rows};
    view.strides = {1, plane, pitch};
    const double largest =
        std::array{65504.0, 0x1.FEp127, 0x1.FFFFFEp127, 0x1.FFFFFFFFFFFFFp1023, 57344.0, 448.0}.at(
            trial % 6);
    for (std::int64_t i = 0; i < 2 * rows * columns; ++i) {
      program.set(view, {i % columns, i / columns % 2, i / columns / 2},
                  i % 2 != 0 ? largest : -largest);
    }
    CAPTURE(trial);
    program.scan(1, {{view, as_output}});
    CHECK(program.counts() == no_sighting);

    for (const double value : {-HUGE_VAL, std::nan("")}) {
      if (type == E4M3 && std::isinf(value)) {
        continue;
      }
      std::uint64_t first = UINT64_MAX;
      for (int planted = 0; planted < 3; ++planted) {
        const std::vector position{below(columns), below(2), below(rows)};
        program.set(view, position, value);
        first = std::min(first, view.address_of(position));
      }
      program.scan(std::isnan(value) ? 2 : 3, {{view, as_output}});
      CHECK(program.counts() == (std::isnan(value) ? nan_born : infinity_born));
      CHECK(
          program.record(std::isnan(value) ? Sighting::NanBorn : Sighting::InfinityBorn).address ==
          first);
    }
  }
}

TEST_CASE("a NaN is born once, and knows where its infinity was born") {
  ScannedProgram program;
  const Elements x = program.array(100);
  const Elements large = program.array(100);
  const Elements moved = program.array(100);
  const Elements difference = program.array(100);
  program.scan(1, {{x, as_output}});
  program.set(large, {7}, HUGE_VAL);
  program.scan(2, {{x, as_input}, {large, as_output}}, ScanHeader::SeeksNan);
  CHECK(program.counts() == no_sighting);
  program.set(moved, {8}, HUGE_VAL);
  program.scan(3, {{large, as_input}, {moved, as_output}});
  CHECK(program.counts() == no_sighting);

  program.set(difference, {8}, std::nan(""));
  for (std::uint32_t count = 1; count <= 2; ++count) {
    program.scan(4, {{moved, as_input}, {difference, as_output}});
    CHECK(program.counts() == Counts{count, 0, 0, 0});
  }
  const SightingRecord birth = program.record(Sighting::NanBorn);
  CHECK((birth.order == 1 && birth.serial == 77 && birth.input_had_infinity == 1));
  CHECK(birth.infinity_site == 2);

  program.scan(5, {{difference, TensorRole::InPlace}});
  CHECK(program.counts() == no_sighting);
  program.set(x, {0}, std::nan(""));
  program.scan(6, {{difference, as_input}, {x, as_output}}, ScanHeader::SeeksNan, {1, 0, 128});
  CHECK(program.counts() == no_sighting);
  program.scan(7, {{x, as_input}, {difference, as_output}});
  CHECK(program.counts() == no_sighting);
}

TEST_CASE("a status bounds the magnitudes in its storage") {
  using enum ElementType;
  for (const ElementType type : {F16, BF16, F32, F64, E5M2, E4M3}) {
    ScannedProgram program;
    const Elements x = program.array(type == BF16 ? 20'000 : 100, type);
    for (const int power : {0, 5, 6, 8, 15, 16, 17, 127}) {
      if (std::cmp_less(power, max_exponent_of(type))) {
        program.set(x, {x.shape[0] - 9}, std::ldexp(-1.5, power));
        program.scan(1, {{x, as_output}});
        CHECK(std::cmp_greater(program.exponent_of(x), power));
        CHECK((power > 5 || program.exponent_of(x) <= 16));
      }
    }
  }
}

TEST_CASE("a product's output is read only once it could have overflowed") {
  ScannedProgram program;
  const Elements x = program.array(20'000);
  const Elements y = program.array(20'000);
  const Growth square{2, 2, 127};
  program.scan(1, {{x, as_output}});
  // No product of small numbers gives this, so finding it shows that the output was read.
  program.set(y, {5}, HUGE_VAL);
  program.scan(2, {{x, as_input}, {y, as_output}}, seeks_both, square);
  CHECK((program.counts() == no_sighting && program.exponent_of(y) == 34));
  program.scan(3, {{y, TensorRole::InPlace}}, seeks_both, square);
  CHECK((program.counts() == no_sighting && program.exponent_of(y) == 70));
  program.scan(4, {{y, TensorRole::InPlace}}, seeks_both, square);
  CHECK(program.counts() == infinity_born);

  Elements part = x;
  part.shape = {50};
  program.scan(5, {{part, as_output}});
  const Elements z = program.array(100);
  program.set(z, {5}, HUGE_VAL);
  program.scan(6, {{x, as_input}, {z, as_output}}, seeks_both, square);
  CHECK(program.counts() == infinity_born);
}

TEST_CASE("an operator is not blamed for a NaN that no scan had seen in its input") {
  ScannedProgram program;
  const Elements x = program.array(20'000);
  const Elements y = program.array(10);
  SUBCASE("that has no status") {}
  SUBCASE("that was clean when it was scanned") { program.scan(1, {{x, as_output}}); }
  program.set(x, {19'999}, std::nan(""));
  program.set(y, {3}, std::nan(""));
  program.scan(2, {{x, as_input}, {y, as_output}});
  CHECK(program.counts() == Counts{0, 0, 1, 0});
}

TEST_CASE("a NaN elsewhere in an input's storage excuses nothing") {
  ScannedProgram program;
  const Elements cache = program.array(100);
  const Elements y = program.array(10);
  program.set(cache, {90}, std::nan(""));
  program.scan(1, {{cache, as_output}}, 0);
  Elements part = cache;
  part.shape = {50};
  program.scan(2, {{part, as_output}});
  program.set(y, {3}, std::nan(""));
  program.scan(3, {{part, as_input}, {y, as_output}});
  CHECK(program.counts() == nan_born);
  part.offset = 50;
  program.scan(4, {{part, as_input}, {y, as_output}});
  CHECK(program.counts() == no_sighting);
}

TEST_CASE("a birth copies the inputs while the arena has room") {
  ScannedProgram program;
  Elements x = program.array(700);
  x.offset = 3;
  x.shape = {600};
  std::vector<Use> uses{{x, as_input}};
  for (int i = 0; i < 8; ++i) {
    uses.emplace_back(program.array(4, i == 0 ? ElementType::I32 : ElementType::F32), as_input);
  }
  // As a float, this integer would be a NaN.
  std::ranges::fill(program.bytes_at(uses[1].first.storage.begin, 16), std::byte{0xFF});
  const Elements y = uses.emplace_back(program.array(10), as_output).first;
  program.set(y, {3}, std::nan(""));
  const auto copy_end_at = [&](std::uint32_t site) {
    program.set(x, {599}, site);
    const PlannedScan plan = program.scan(site, uses);
    CHECK(program.counts() == nan_born);
    const std::uint64_t end = program.record(Sighting::NanBorn).copy_end;
    REQUIRE(plan.copies.size() == 9);
    for (const PlannedCopy& copy : end == 0 ? std::vector<PlannedCopy>() : plan.copies) {
      const std::uint64_t start =
          scan_base.value + arena_at + (end - plan.copy_bytes) % arena_bytes;
      CHECK(std::ranges::equal(program.bytes_at(start + copy.offset, copy.bytes.size()),
                               program.bytes_at(copy.bytes.begin, copy.bytes.size())));
    }
    return end;
  };
  const std::uint64_t first = copy_end_at(1);
  CHECK(first != 0);
  CHECK(copy_end_at(2) == 0);
  program.release(first);
  CHECK(copy_end_at(3) > first);
  CHECK(program.scan(4, {{x, as_input}, {y, TensorRole::InPlace}}).copy_bytes == 0);
}

TEST_CASE("a fingerprint follows from the elements and their order, wherever they lie") {
  using enum ElementType;
  for (const ElementType type :
       {F16, BF16, F32, F64, E5M2, E4M3, I8, I16, I32, I64, U8, U16, U32, U64}) {
    CAPTURE(to_string(type));
    ScannedProgram program;
    constexpr std::int64_t rows = 3;
    const std::int64_t columns = type == F32 ? 3001 : 37;
    Elements dense = program.array(rows * columns, type);
    dense.shape = {rows, columns};
    dense.strides = {columns, 1};
    Elements padded = program.array(rows * (columns + 5) + 1, type);
    padded = {padded.slot, padded.storage, 1, type, {rows, columns}, {columns + 5, 1}};
    const double sign = class_of(type) == ElementClass::Unsigned ? 1 : -1;
    double squares = 0;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const double value = static_cast<double>(i % 7) * (i % 2 == 0 ? sign : 1);
      program.set(dense, {i / columns, i % columns}, value);
      program.set(padded, {i / columns, i % columns}, value);
      squares += value * value;
    }
    const Fingerprint first = program.fingerprint(dense);
    CHECK(first.sum_of_squares == squares);
    CHECK(first.greatest_magnitude == 6);
    const Fingerprint second = program.fingerprint(padded);
    CHECK(std::pair(first.digest, first.projection) == std::pair(second.digest, second.projection));

    program.set(dense, {0, 0}, 4);
    const Fingerprint changed = program.fingerprint(dense);
    CHECK(changed.digest != first.digest);
    CHECK(std::abs(changed.projection - first.projection) == 4);
    program.set(dense, {0, 0}, 1);
    program.set(dense, {0, 1}, 0);
    CHECK(program.fingerprint(dense).digest != first.digest);
  }
}

}  // namespace
}  // namespace ptxstep
