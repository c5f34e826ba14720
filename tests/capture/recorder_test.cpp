#include "capture/record/recorder.hpp"

#include <algorithm>
#include <ranges>

#include "capture/record/selection.hpp"
#include "capture/snapshot/snapshot.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

/// A program's memory, with no GPU behind it.
class FakeGuest final : public Guest {
 public:
  DeviceAddress allocate(std::uint64_t size, std::optional<DeviceAddress> at = {}) {
    const DeviceAddress address = at.value_or(DeviceAddress{0x7000'0000'0000 + next_id_ * gib});
    memory_[address] = {Allocation{.address = address, .size = size, .id = next_id_++},
                        Bytes(size)};
    return address;
  }

  void free(DeviceAddress address) { memory_.erase(address); }

  void put(DeviceAddress buffer, std::uint64_t offset, std::uint64_t word) {
    store(MutableByteSpan(memory_.at(buffer).second), offset, word);
  }

  std::optional<Finding> synchronize() override { return fault; }
  std::vector<DeviceAddress> possible_pointers(ByteSpan bytes) const override {
    std::vector<DeviceAddress> words;
    for (std::size_t at = 0; at + 8 <= bytes.size(); at += 8) {
      if (const auto word = load<std::uint64_t>(bytes, at); word >> 44 == 7) {
        words.push_back({word});
      }
    }
    return words;
  }

  std::vector<DeviceAddress> all_allocations() const override {
    const auto addresses = std::views::keys(memory_);
    return {addresses.begin(), addresses.end()};
  }

  std::optional<Allocation> find_allocation(DeviceAddress address) override {
    for (const auto& [start, held] : memory_) {
      if (start <= address && address < held.first.end()) {
        return held.first;
      }
    }
    return std::nullopt;
  }

  void read_changed(const Allocation& allocation, std::vector<Digest>& /*state*/,
                    const PageSink& sink) override {
    const ByteSpan bytes = memory_.at(allocation.address).second;
    std::vector<PageView> pages;
    for (std::uint64_t offset = 0; offset < bytes.size(); offset += page_size) {
      pages.push_back(
          {offset / page_size, bytes.subspan(offset, std::min(page_size, bytes.size() - offset))});
    }
    sink(pages);
  }

  std::optional<Finding> fault;

 private:
  std::map<DeviceAddress, std::pair<Allocation, Bytes>> memory_;
  std::uint64_t next_id_ = 1;
};

std::function<SnapshotWriter&()> writer_of(SnapshotWriter& writer) {
  return [&]() -> SnapshotWriter& { return writer; };
}

struct Recording {
  void begin(const std::vector<DeviceAddress>& words,
             const std::vector<Allocation>& variables = {}) {
    recorder.before_launch(
        guest,
        {.code = code, .kernel = "k", .parameter_bytes = to_bytes(std::as_bytes(std::span(words)))},
        variables, {});
  }

  /// Records a launch that changes nothing, and returns the addresses of what it holds.
  std::vector<DeviceAddress> reached_from(const std::vector<DeviceAddress>& words,
                                          const std::vector<Allocation>& variables = {}) {
    begin(words, variables);
    recorder.after_launch(guest, true);
    std::vector<DeviceAddress> addresses;
    std::ranges::transform(last().launch.buffers, std::back_inserter(addresses), &Buffer::address);
    return addresses;
  }

  Snapshot snapshot() const { return Snapshot(folder / "s"); }
  RecordedLaunch last() const { return snapshot().at(snapshot().size() - 1); }

  TemporaryFolder folder;
  FakeGuest guest;
  SnapshotWriter writer{folder / "s", {}, false};
  Recorder recorder{writer_of(writer), {}};
  std::shared_ptr<const Code> code = std::make_shared<const Code>();
};

}  // namespace

TEST_CASE_FIXTURE(Recording, "pointers are followed through memory and around cycles") {
  const DeviceAddress table = guest.allocate(3 * page_size);
  const DeviceAddress row = guest.allocate(64);
  const DeviceAddress leaf = guest.allocate(8);
  guest.allocate(8);
  guest.put(table, 2 * page_size + 8, row.value + 16);
  guest.put(row, 0, table.value);
  guest.put(row, 8, leaf.value);
  CHECK(reached_from({{5}, table + 24}) == std::vector{table, row, leaf});

  guest.put(row, 8, 0);
  CHECK(reached_from({table}) == std::vector{table, row});
}

TEST_CASE_FIXTURE(Recording, "an end pointer and a variable lead to buffers too") {
  const DeviceAddress values = guest.allocate(40);
  const DeviceAddress variable = guest.allocate(8);
  const DeviceAddress target = guest.allocate(8);
  guest.put(variable, 0, target.value);
  const Allocation symbol{.address = variable,
                          .size = 8,
                          .kind = MemoryKind::DeviceVariable,
                          .symbol = "_ZN2ns5tableE"};
  CHECK(reached_from({values + 40}, {symbol}) == std::vector{values, variable, target});
  CHECK(last().launch.buffers[1].name == "ns::table");
}

TEST_CASE_FIXTURE(Recording, "a stored pointer finds what is later allocated at its address") {
  const DeviceAddress holder = guest.allocate(8);
  const DeviceAddress reused = guest.allocate(8);
  guest.put(holder, 0, reused.value);
  reached_from({holder});
  const std::string first_name = last().launch.buffers[1].name;
  guest.free(reused);
  CHECK(reached_from({holder}) == std::vector{holder});
  guest.allocate(8, reused);
  CHECK(reached_from({holder}) == std::vector{holder, reused});
  CHECK(last().launch.buffers[1].name != first_name);
}

TEST_CASE_FIXTURE(Recording, "inputs can be read while the kernel runs and outputs after it") {
  const DeviceAddress in = guest.allocate(8);
  const DeviceAddress out = guest.allocate(8);
  guest.put(in, 0, 11);
  begin({in, out});
  CHECK_FALSE(last().outcome);
  CHECK(load<std::uint64_t>(last().launch.buffers[0].contents.read_all()) == 11);

  guest.put(out, 0, 22);
  CHECK_FALSE(recorder.after_launch(guest, true));
  const Outcome outcome = last().outcome.value();
  REQUIRE(outcome.changed.size() == 1);
  CHECK(load<std::uint64_t>(outcome.changed.at(1).read_all()) == 22);
}

TEST_CASE_FIXTURE(Recording, "a refused launch is taken back and a faulting one is kept") {
  begin({});
  recorder.after_launch(guest, false);
  CHECK(snapshot().size() == 0);

  begin({guest.allocate(8)});
  guest.fault = Finding{.kind = FindingKind::Misaligned};
  CHECK(recorder.after_launch(guest, false));
  CHECK(last().outcome.value().fault.value().kind == FindingKind::Misaligned);
}

TEST_CASE_FIXTURE(Recording, "all memory is saved on request with what is reached first") {
  const DeviceAddress unreached = guest.allocate(8);
  const DeviceAddress reached = guest.allocate(8);
  Recorder thorough(writer_of(writer), {.all_memory = true});
  thorough.before_launch(
      guest, {.code = code, .parameter_bytes = to_bytes(std::as_bytes(std::span(&reached, 1)))}, {},
      {});
  const std::vector<Buffer> buffers = last().launch.buffers;
  REQUIRE(buffers.size() == 2);
  CHECK(buffers[0].address == reached);
  CHECK(buffers[1].address == unreached);
}

TEST_CASE_FIXTURE(Recording, "many pages are saved side by side until the budget is spent") {
  constexpr std::uint64_t pages = 100;
  const DeviceAddress large = guest.allocate(pages * page_size);
  for (std::uint64_t page = 0; page < pages; ++page) {
    guest.put(large, page * page_size, 1 + page / 2);
  }
  reached_from({large});
  BlobReader saved(last().launch.buffers[0].contents);
  for (std::uint64_t page = 0; page < pages; ++page) {
    CHECK(saved.value_at<std::uint64_t>(page * page_size) == 1 + page / 2);
  }

  writer.set_budget(1);
  guest.put(large, 50 * page_size, 999);
  CHECK_CONTAINS(test::error_of<SystemError>([&] { begin({large}); }), "--budget");
  CHECK(snapshot().size() == 1);
}

TEST_CASE_FIXTURE(Recording, "a trigger writes only the launch that sets it off and its history") {
  std::string warned;
  Recorder watching(writer_of(writer), {.triggers = {.nan = true}, .history = 2}, {},
                    [&](const std::string& text) { warned += text; });
  const DeviceAddress in = guest.allocate(8);
  const DeviceAddress out = guest.allocate(8);
  const std::vector pointers{in, out};
  const auto launch_writing = [&](std::uint64_t sequence, std::uint64_t bits) {
    Launch launch{.code = code,
                  .kernel = "_Z1kPKfPf",
                  .parameter_bytes = to_bytes(std::as_bytes(std::span(pointers))),
                  .parameters = {{.offset = 0, .size = 8}, {.offset = 8, .size = 8}}};
    watching.before_launch(guest, launch, {}, {.sequence = sequence});
    guest.put(out, 0, bits);
    return watching.after_launch(guest, true);
  };
  constexpr std::uint64_t nan_in_second_float = 0x7FFFFFFFULL << 32;
  guest.put(in, 0, nan_in_second_float);
  CHECK_FALSE(launch_writing(0, nan_in_second_float));
  CHECK_CONTAINS(std::exchange(warned, {}), "held one already, at buf0[1]");
  guest.put(in, 0, 0x7F800000);
  for (std::uint64_t sequence = 1; sequence < 5; ++sequence) {
    CHECK_FALSE(launch_writing(sequence, 0x7F800000));
  }
  CHECK(snapshot().size() == 0);

  const Finding finding = launch_writing(5, nan_in_second_float).value();
  CHECK(finding.index == 1);
  CHECK_CONTAINS(finding.message, "an infinity at buf0[0]");
  CHECK_CONTAINS(finding.message, "f32, from the kernel's signature");
  REQUIRE(snapshot().size() == 3);
  CHECK(snapshot().at(0).provenance.sequence == 3);
}

TEST_CASE("a kernel filter searches names and not parameter types") {
  const std::string symbol = "_ZN2ns5scaleIiLi4EEEvPf";
  for (const char* pattern : {"", "^scale$", "^ns::scale$", "scale<int, \\d>", "^_ZN2ns"}) {
    CHECK_MESSAGE(KernelFilter(pattern).matches(symbol), std::string(pattern));
  }
  CHECK_FALSE(KernelFilter("float").matches(symbol));
  CHECK_FALSE(KernelFilter("Li4").matches(symbol));
}

}  // namespace ptxstep
