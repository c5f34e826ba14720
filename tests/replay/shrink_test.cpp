#include "investigate/shrink/shrink.hpp"

#include <random>
#include <set>

#include "harness/gpu/block_guard.hpp"
#include "harness/open_device.hpp"
#include "replay/cut/data.hpp"
#include "snapshot/format/writer.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::shrink {
namespace {

/// Each block adds up `(*table)[index[block]]` and `(*table)[length[0] - 1]` into `out[block]`.
constexpr std::string_view lookup_ptx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry lookup(.param .u64 out, .param .u64 table, .param .u64 index, .param .u64 length)
{
  .reg .b32 %r<8>; .reg .b64 %d<8>;
  mov.u32 %r0, %ctaid.y; mov.u32 %r1, %nctaid.x; mov.u32 %r2, %ctaid.x;
  mad.lo.u32 %r0, %r0, %r1, %r2;
  ld.param.u64 %d0, [table]; ld.global.u64 %d0, [%d0];
  ld.param.u64 %d1, [index]; mad.wide.u32 %d1, %r0, 4, %d1; ld.global.u32 %r3, [%d1];
  mad.wide.u32 %d2, %r3, 4, %d0; ld.global.u32 %r4, [%d2];
  ld.param.u64 %d3, [length]; ld.global.u32 %r5, [%d3]; sub.u32 %r5, %r5, 1;
  mad.wide.u32 %d4, %r5, 4, %d0; ld.global.u32 %r6, [%d4];
  add.u32 %r4, %r4, %r6;
  ld.param.u64 %d5, [out]; mad.wide.u32 %d5, %r0, 4, %d5; st.global.u32 [%d5], %r4;
  ret;
})";

constexpr std::uint32_t lookup_count = 64 * kib;
constexpr std::uint64_t guilty_lookup = 21;

std::shared_ptr<const Code> lookup_code() {
  static const auto code = std::make_shared<const Code>(
      Code{.name = "lookup.ptx", .ptx = Blob::from_bytes(bytes_of(lookup_ptx))});
  return code;
}

/// The buffers are out, table, index, length and the values.
Launch lookup_launch(std::uint32_t guilty_index) {
  std::vector<std::uint32_t> index(lookup_count);
  std::vector<std::uint32_t> values(lookup_count);
  for (std::uint32_t i = 0; i < lookup_count; ++i) {
    index[i] = (i * 7 + 1) % lookup_count;
    values[i] = 1000 + i;
  }
  index[guilty_lookup] = guilty_index;
  const std::vector<std::uint32_t> table{0, 5};  // The address of the values.
  Launch launch{.code = lookup_code(), .kernel = "lookup", .shape = {.grid = {8, 4}}};
  for (const auto& [name, words] : {std::pair("out", std::vector<std::uint32_t>(32)),
                                    {"table", table},
                                    {"index", index},
                                    {"length", {lookup_count}},
                                    {"values", values}}) {
    launch.buffers.push_back({.name = name,
                              .address = {(launch.buffers.size() + 1) << 32},
                              .contents = Blob::from_bytes(std::as_bytes(std::span(words)))});
  }
  launch.parameter_bytes.resize(32);
  for (std::uint32_t i = 0; i < 4; ++i) {
    launch.parameters.push_back({.offset = 8 * i, .size = 8});
    store(launch.parameter_bytes, launch.parameters.back().offset, launch.buffers[i].address);
  }
  return launch;
}

/// Like a GPU, it runs code that has no PTX, and tells only the kind of a fault.
class TerseDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& /*code*/,
                                    std::vector<std::string>& /*notes*/) override {
    return lookup_code();
  }
  void check(const Launch& /*launch*/) override {}
  Outcome run(const Launch& launch) override {
    Outcome outcome = cpu_->run(launch);
    if (outcome.fault) {
      outcome.fault = Finding{.kind = outcome.fault->kind, .message = "an illegal address"};
    }
    return outcome;
  }

 private:
  DeviceInfo info_{.kind = "gpu", .name = "terse"};
  std::unique_ptr<Device> cpu_ = open_device({.name = "cpu", .threads = 1});
};

/// What is left of the launch, once it has been recorded as a bare binary and shrunk.
Launch shrunk_without_ptx(Launch launch, bool redact, const TemporaryFolder& folder) {
  const Outcome outcome = TerseDevice().run(launch);
  launch.code = std::make_shared<const Code>(
      Code{.name = "lookup.cubin", .binary = Blob::from_bytes(bytes_of("machine code"))});
  SnapshotWriter writer(folder / "whole", {.command = "run", .device = TerseDevice().info()},
                        false);
  writer.add_launch(launch);
  writer.add_outcome(launch, outcome);
  writer.finish();
  const Report report = shrink_snapshot(
      Snapshot(folder / "whole"),
      {.destination = folder / "small",
       .device = {.name = "gpu"},
       .reduce = {.redact = redact},
       .open = [](const DeviceOptions&) { return std::make_unique<TerseDevice>(); }});
  CHECK(report.shrunk->runs < 200);
  Launch small = Snapshot(folder / "small").at(0).launch;
  small.code = lookup_code();
  return small;
}

RangeSet data_in(const Launch& launch, std::string_view name) {
  return program_data(launch) & addresses_of(*launch.find_buffer(name));
}

std::set<std::uint64_t> members_of(const RangeSet& set) {
  std::set<std::uint64_t> members;
  for (const ByteRange& range : set.ranges()) {
    CHECK((!range.is_empty() && !members.contains(range.begin - 1)));
    for (std::uint64_t number = range.begin; number < range.end; ++number) {
      members.insert(number);
    }
  }
  return members;
}

}  // namespace

TEST_CASE("bisecting keeps the real fault, and not one that zeros would make") {
  const Launch whole = lookup_launch(1U << 29);
  const auto cpu = open_device({.name = "cpu", .threads = 1});
  const Finding fault = cpu->run(whole).fault.value_or(Finding{});
  REQUIRE(fault.block == Dim3{5, 2, 0});
  for (const bool redact : {false, true}) {
    const TemporaryFolder folder;
    const Launch small = shrunk_without_ptx(whole, redact, folder);
    const Finding again = cpu->run(small).fault.value_or(Finding{});
    CHECK(again.address == fault.address);
    CHECK(again.block == fault.block);
    CHECK(small.cut->blocks.is_empty());
    CHECK(data_in(small, "index").size() == (redact ? 4 : 4096));
    CHECK(data_in(small, "values").is_empty());
    CHECK(data_in(small, "table").size() == 8);
  }
}

TEST_CASE("guarded PTX runs the kept blocks of a whole grid, and no others") {
  const Launch whole = lookup_launch(0);
  Launch guarded = whole;
  const std::string ptx = ptx_for_kept_blocks(with_blocks(whole, RangeSet({{7, 10}, {31, 32}})));
  CHECK(std::ranges::count(ptx, '\n') == std::ranges::count(lookup_ptx, '\n'));
  guarded.code = std::make_shared<const Code>(Code{.ptx = Blob::from_bytes(bytes_of(ptx))});
  BlobReader out(open_device({.name = "cpu"})->run(guarded).contents_after(guarded, 0));
  for (std::uint64_t block = 0; block < 32; ++block) {
    CHECK((out.value_at<std::uint32_t>(4 * block) != 0) ==
          ((block >= 7 && block < 10) || block == 31));
  }
}

TEST_CASE("sets of ranges agree with sets of numbers") {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  const auto random_set = [&] {
    std::vector<ByteRange> ranges(random() % 8);
    for (ByteRange& range : ranges) {
      range.begin = random() % 60;
      range.end = range.begin + random() % 9;
    }
    return RangeSet(ranges);
  };
  for (int round = 0; round < 100; ++round) {
    const RangeSet a = random_set();
    const RangeSet b = random_set();
    const auto of_a = members_of(a);
    const auto of_b = members_of(b);
    std::set<std::uint64_t> either;
    std::set<std::uint64_t> both;
    std::set<std::uint64_t> only_a;
    std::ranges::set_union(of_a, of_b, std::inserter(either, either.end()));
    std::ranges::set_intersection(of_a, of_b, std::inserter(both, both.end()));
    std::ranges::set_difference(of_a, of_b, std::inserter(only_a, only_a.end()));
    CHECK(members_of(a | b) == either);
    CHECK(members_of(a & b) == both);
    CHECK(members_of(a - b) == only_a);
    CHECK(a.size() == of_a.size());
    CHECK(a.contains(30) == of_a.contains(30));
    CHECK((a - a.coarsened(2)).is_empty());
    CHECK(a.coarsened(2).ranges().size() == std::min<std::size_t>(2, a.ranges().size()));
  }
}

}  // namespace ptxstep::shrink
