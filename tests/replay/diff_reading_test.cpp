// How much a comparison of two launches reads, where their buffers lie at other addresses.

#include <atomic>

#include "replay/diff/buffer_matching.hpp"
#include "replay/diff/compare_launches.hpp"
#include "replay/diff/comparison_cache.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

/// Each chunk is filled with the low byte of its name.
class CountedChunks final : public ChunkSource {
 public:
  void read(const Digest& id, MutableByteSpan out) const override {
    ++reads;
    std::memset(out.data(), static_cast<std::uint8_t>(id.low), out.size());
  }
  mutable std::atomic<std::size_t> reads = 0;
};

Blob counted_blob(const std::shared_ptr<CountedChunks>& source, std::uint64_t pages,
                  std::uint64_t byte) {
  std::vector<Blob::Page> all;
  all.reserve(pages);
  for (std::uint64_t index = 0; index < pages; ++index) {
    all.push_back({index, {byte, 1}, source});
  }
  return Blob(pages * page_size, all);
}

Bytes bytes_of_word(std::uint64_t word) { return to_bytes(std::as_bytes(std::span(&word, 1))); }

/// Its one parameter points to the first buffer.
Launch launch_with(std::vector<Buffer> buffers) {
  Launch launch{.code = std::make_shared<Code>(),
                .kernel = "k",
                .parameter_bytes = bytes_of_word(buffers.front().address.value),
                .parameters = {{.size = 8}}};
  launch.buffers = std::move(buffers);
  return launch;
}

LaunchReport compare_results(const Launch& a, const Blob& after_a, const Launch& b,
                             const Blob& after_b, const Tolerance& tolerance = {}) {
  const std::optional<Outcome> of_a = Outcome{.changed = {{0, after_a}}};
  const std::optional<Outcome> of_b = Outcome{.changed = {{0, after_b}}};
  const DeviceInfo device;
  const std::string label = "side";
  return compare_launches(0, {a, of_a, device, label}, {b, of_b, device, label},
                          {.tolerance = tolerance});
}

Launch launch_at(std::uint64_t address, const Blob& contents) {
  return launch_with(
      {{.name = "x", .address = {address}, .contents = contents, .type = ElementType::U64}});
}

}  // namespace

TEST_CASE("a buffer that moved, and differs before and after the launch, is read once") {
  constexpr std::uint64_t pages = 100;
  const auto source = std::make_shared<CountedChunks>();
  const LaunchReport report = compare_results(
      launch_at(64 * gib, counted_blob(source, pages, 1)), counted_blob(source, pages, 2),
      launch_at(96 * gib, counted_blob(source, pages, 3)), counted_blob(source, pages, 4));
  CHECK(report.verdict == Verdict::Differs);
  CHECK(report.prior.at(0).cause == Cause::Inputs);
  CHECK(report.buffers.at(0).comparison.count == pages * page_size / 8);
  CHECK(source->reads < 2 * pages + 24);
}

TEST_CASE("a buffer that later launches leave alone is not read again") {
  constexpr std::uint64_t pages = 40;
  const auto source = std::make_shared<CountedChunks>();
  const Launch a = launch_at(gib, counted_blob(source, pages, 1));
  const std::optional<Outcome> idle = Outcome{};
  const DeviceInfo device;
  const std::string label = "side";
  ComparisonCache cache;
  const auto count_against = [&](const Blob& contents) {
    const Launch b = launch_at(2 * gib, contents);
    source->reads = 0;
    return compare_launches(0, {a, idle, device, label}, {b, idle, device, label}, {}, cache)
        .buffers.at(0)
        .comparison.count;
  };
  const Blob other = counted_blob(source, pages, 2);
  CHECK(count_against(other) == pages * page_size / 8);
  CHECK(count_against(other) == pages * page_size / 8);
  CHECK(source->reads < 16);
  CHECK(count_against(other.with_bytes(mib, bytes_of_word(0x0101010101010101))) ==
        pages * page_size / 8 - 1);
}

TEST_CASE("pointers in a large buffer are translated without reading what is shared") {
  const auto source = std::make_shared<CountedChunks>();
  const Blob shared = counted_blob(source, 4 * gib / page_size, 1);
  const auto pointing_to = [&](std::uint64_t early, std::uint64_t late) {
    return shared.with_bytes(gib, bytes_of_word(early)).with_bytes(3 * gib, bytes_of_word(late));
  };
  const auto compared_with = [&](std::uint64_t early, std::uint64_t late) {
    return compare_results(launch_at(64 * gib, shared), pointing_to(64 * gib, 65 * gib),
                           launch_at(96 * gib, shared), pointing_to(early, late));
  };
  CHECK(compared_with(96 * gib, 97 * gib).verdict == Verdict::Same);
  const Comparison early = compared_with(96 * gib + 8, 97 * gib).buffers.at(0).comparison;
  CHECK(early.count == 1);
  CHECK(early.max_ulp == 8);
  CHECK(early.left_out_shared_pages);
  CHECK(compared_with(96 * gib, 97 * gib + 8).buffers.at(0).comparison.first->index == 3 * gib / 8);
  CHECK(source->reads == 12);  // By with_bytes.
}

TEST_CASE("a written difference is found behind many that were there before") {
  const auto source = std::make_shared<CountedChunks>();
  const Blob a = counted_blob(source, 12, 1);
  const Blob b = counted_blob(source, 12, 2);
  const auto verdict_if_last_is = [&](std::uint64_t last) {
    Blob after_a = a;
    Blob after_b = b;
    for (std::uint64_t page = 0; page < 12; ++page) {
      after_a = after_a.with_bytes(page * page_size, bytes_of_word(5));
      after_b = after_b.with_bytes(page * page_size, bytes_of_word(page == 11 ? last : 6));
    }
    Launch of_a = launch_at(gib, a);
    Launch of_b = launch_at(gib, b);
    of_a.buffers.front().type = of_b.buffers.front().type = ElementType::F64;
    return compare_results(of_a, after_a, of_b, after_b, {.ulp = 1}).verdict;
  };
  CHECK(verdict_if_last_is(6) == Verdict::InputsDiffer);
  CHECK(verdict_if_last_is(7) == Verdict::Differs);
}

TEST_CASE("matching buffers does not search large shared ones for pointers") {
  const auto source = std::make_shared<CountedChunks>();
  const auto launch_of = [&](const Blob& first, const std::string& name, std::uint64_t address) {
    return launch_with({{.name = "x", .address = {64 * gib}, .contents = first},
                        {.name = name, .address = {address}, .contents = Blob(8)}});
  };
  const Blob large = counted_blob(source, gib / page_size, 1);
  CHECK_FALSE(BufferMatching(launch_of(large, "p", gib), launch_of(large, "q", 2 * gib)).in_b(1));
  CHECK(BufferMatching(launch_of(large, "p", gib), launch_of(large, "q", gib)).in_b(1) == 1);
  CHECK(source->reads == 0);
  const Blob table = Blob::from_bytes(bytes_of_word(gib));
  CHECK(BufferMatching(launch_of(table, "p", gib), launch_of(table, "q", gib)).in_b(1) == 1);
}

}  // namespace ptxstep
