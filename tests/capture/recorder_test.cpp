#include "capture/supervisor/recorder.hpp"

#include <algorithm>

#include "capture/supervisor/kernel_filter.hpp"
#include "snapshot/format/snapshot.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

/// A program's memory, with no GPU behind it.
class FakeGuest final : public ProgramMemory {
 public:
  DeviceAddress allocate(std::uint64_t size, std::optional<DeviceAddress> at = {}) {
    const DeviceAddress address = at.value_or(DeviceAddress{0x7000'0000'0000 + next_id_ * gib});
    add({.address = address, .size = size, .id = next_id_++});
    return address;
  }

  void add(const Allocation& allocation) {
    table.apply({allocation});
    memory_[allocation.address] = Bytes(allocation.size);
  }

  void free(DeviceAddress address) {
    table.apply({{.address = address}});
    memory_.erase(address);
  }

  void put(DeviceAddress buffer, std::uint64_t offset, std::uint64_t word) {
    store(MutableByteSpan(memory_.at(buffer)), offset, word);
  }

  std::string read_changed(const Allocation& allocation, bool /*is_first*/,
                           const PageSink& sink) override {
    const ByteSpan bytes = memory_.at(allocation.address);
    std::vector<PageView> pages;
    for (std::uint64_t offset = 0; offset < bytes.size(); offset += page_size) {
      pages.push_back(
          {offset / page_size, bytes.subspan(offset, std::min(page_size, bytes.size() - offset))});
    }
    sink(pages);
    return {};
  }

  AllocationTable table;

 private:
  std::map<DeviceAddress, Bytes> memory_;
  std::uint64_t next_id_ = 1;
};

std::function<SnapshotWriter&()> writer_of(SnapshotWriter& writer) {
  return [&]() -> SnapshotWriter& { return writer; };
}

struct Recording {
  void begin(const std::vector<DeviceAddress>& words,
             const std::vector<Allocation>& variables = {}) {
    recorder.before_launch(++last_id, guest,
                           {{.code = code,
                             .kernel = "k",
                             .parameter_bytes = to_bytes(std::as_bytes(std::span(words)))}},
                           variables);
  }

  std::optional<Finding> end(Recorder::Ending ending = {}) {
    return recorder.after_launch(last_id, guest, std::move(ending));
  }

  /// Records a launch that changes nothing, and returns the addresses of what it holds.
  std::vector<DeviceAddress> reached_from(const std::vector<DeviceAddress>& words,
                                          const std::vector<Allocation>& variables = {}) {
    begin(words, variables);
    end();
    std::vector<DeviceAddress> addresses;
    std::ranges::transform(last().launch.buffers, std::back_inserter(addresses), &Buffer::address);
    return addresses;
  }

  Snapshot snapshot() const { return Snapshot(folder / "s"); }
  RecordedLaunch last() const { return snapshot().at(snapshot().size() - 1); }

  TemporaryFolder folder;
  FakeGuest guest;
  SnapshotWriter writer{folder / "s", {}, false};
  Recorder recorder{writer_of(writer), guest.table, 0, {}};
  std::uint64_t last_id = 0;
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
  CHECK_FALSE(end());
  const Outcome outcome = last().outcome.value();
  REQUIRE(outcome.changed.size() == 1);
  CHECK(load<std::uint64_t>(outcome.changed.at(1).read_all()) == 22);
}

TEST_CASE_FIXTURE(Recording, "a refused launch is taken back and a faulting one is kept") {
  begin({});
  end({.has_run = false});
  CHECK(snapshot().size() == 0);

  begin({guest.allocate(8)});
  CHECK(end({.fault = Finding{.kind = FindingKind::Misaligned}}));
  CHECK(last().outcome.value().fault.value().kind == FindingKind::Misaligned);
}

TEST_CASE_FIXTURE(Recording, "all memory is saved on request with what is reached first") {
  const DeviceAddress unreached = guest.allocate(8);
  const DeviceAddress reached = guest.allocate(8);
  Recorder thorough(writer_of(writer), guest.table, 0, {.all_memory = true});
  thorough.before_launch(
      1, guest,
      {{.code = code, .parameter_bytes = to_bytes(std::as_bytes(std::span(&reached, 1)))}}, {});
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
  Recorder watching(writer_of(writer), guest.table, 0,
                    {.watch = {.triggers = {.nan = true}, .history = 2}},
                    [&](const std::string& text) { warned += text; });
  const DeviceAddress in = guest.allocate(8);
  const DeviceAddress out = guest.allocate(8);
  const std::vector pointers{in, out};
  const auto launch_writing = [&](std::uint64_t sequence, std::uint64_t bits) {
    Launch launch{.code = code,
                  .kernel = "_Z1kPKfPf",
                  .parameter_bytes = to_bytes(std::as_bytes(std::span(pointers))),
                  .parameters = {{.offset = 0, .size = 8}, {.offset = 8, .size = 8}}};
    watching.before_launch(sequence, guest, {launch, {}, {.sequence = sequence}}, {});
    guest.put(out, 0, bits);
    return watching.after_launch(sequence, guest, {});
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
  watching.write_history({});
  REQUIRE(snapshot().size() == 3);
  CHECK(snapshot().at(0).provenance.sequence == 3);
}

TEST_CASE_FIXTURE(Recording, "launches that overlap are written in the order in which they end") {
  const DeviceAddress waiters = guest.allocate(8);
  const DeviceAddress setters = guest.allocate(8);
  begin({waiters});
  begin({setters});
  end();
  REQUIRE(snapshot().size() == 2);
  CHECK_FALSE(last().outcome);
  CHECK(last().launch.buffers[0].address == waiters);

  recorder.after_launch(1, guest, {.gap = "the other's writes"});
  REQUIRE(snapshot().size() == 2);
  CHECK(snapshot().at(0).launch.buffers[0].address == setters);
  CHECK(last().outcome);
  CHECK(last().launch.gaps == std::vector<std::string>{"the other's writes"});
}

TEST_CASE_FIXTURE(Recording,
                  "memory that is closed, mapped twice or another GPU's is not passed off") {
  const auto map = [&](std::uint64_t address, std::uint64_t physical, std::uint64_t open_to = 1) {
    guest.add({.address = {address},
               .size = page_size,
               .source = MemorySource::Mapping,
               .device = 0,
               .reservation = address,
               .physical = physical,
               .open_to = open_to});
    return DeviceAddress{address};
  };
  const DeviceAddress first = map(gib, 1);
  const DeviceAddress other = map(2 * gib, 2);
  CHECK(reached_from({first, other, map(3 * gib, 3, 2)}) == std::vector{first, other});
  CHECK(last().launch.gaps.empty());

  reached_from({first, map(4 * gib, 1)});
  CHECK_CONTAINS(last().launch.gaps.at(0), "map the same physical memory");

  guest.add({.address = {5 * gib}, .size = 8, .device = 1});
  CHECK(reached_from({{5 * gib}}).empty());
  CHECK_CONTAINS(last().launch.gaps.at(0), "another GPU");
}

TEST_CASE("mappings are one allocation where they adjoin in one reservation") {
  AllocationTable table;
  for (const std::uint64_t piece : {0, 1, 2, 4, 5}) {
    table.apply({{.address = {gib + piece * mib},
                  .size = mib,
                  .source = MemorySource::Mapping,
                  .reservation = piece == 5 ? 2U : 1U}});
  }
  CHECK(table.find({gib + mib}, 0).value().address.value == gib);
  CHECK(table.find({gib + mib}, 0).value().size == 3 * mib);
  CHECK_FALSE(table.find({gib + 3 * mib}, 0));
  CHECK(table.find({gib + 4 * mib}, 0).value().size == mib);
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
