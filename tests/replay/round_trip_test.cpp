// What is written reads back the same, for values drawn from a fixed seed.

#include <random>
#include <sstream>

#include "harness/data/element.hpp"
#include "harness/data/npy.hpp"
#include "harness/data/table.hpp"
#include "replay/views/print.hpp"
#include "snapshot/format/packing.hpp"
#include "snapshot/format/writer.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::test {
namespace {

class Arbitrary {
 public:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  bool coin() { return below(2) == 0; }
  ElementType type() { return static_cast<ElementType>(below(element_type_names().size())); }

  /// With all that JSON might trip on. Names are kept to one line, so it has no newline.
  std::string text() {
    using namespace std::string_view_literals;
    const std::array pieces{"a"sv, R"(")"sv, R"(\)"sv, "\r"sv, "é"sv, "{["sv, "\0"sv, "\x7f"sv};
    std::string text;
    for (std::uint64_t left = below(6); left != 0; --left) {
      text += below(10) == 0 ? R"(,"check":")" : pieces.at(below(pieces.size()));
    }
    return text;
  }

  Bytes bytes(std::uint64_t size) {
    Bytes made(size);
    std::ranges::generate(made, [&] { return static_cast<std::byte>(random_()); });
    return made;
  }

  /// At or beside a size at which a blob gets one more page, or its tree one more level.
  std::uint64_t blob_size() {
    const std::array<std::uint64_t, 5> edges{1, 300, page_size, 16 * mib, 4 * gib};
    return edges.at(below(edges.size())) + below(3) - 1;
  }

  /// Zeros, with a little noise at the ends and between them.
  Blob blob(std::uint64_t size) {
    Blob made(size);
    const std::uint64_t length = std::min(size, 1 + below(200));
    for (const std::uint64_t offset : {std::uint64_t{0}, below(size - length + 1), size - length}) {
      made = coin() ? made.with_bytes(offset, bytes(length)) : made;
    }
    return made;
  }

  RecordedLaunch recorded_launch() {
    const Source source{.main = {text(), text(), {{text(), text()}}},
                        .headers = {{text(), text(), {}}},
                        .defines = {{text(), text()}},
                        .options = {text()},
                        .instantiations = {text()}};
    const auto word = [&] { return static_cast<std::uint32_t>(random_() >> below(64)); };
    Launch launch{
        .code = std::make_shared<const Code>(Code{text(),
                                                  blob(below(9)),
                                                  blob(below(9)),
                                                  coin() ? std::optional(source) : std::nullopt,
                                                  {},
                                                  text()}),
        .kernel = text(),
        .shape = {{word(), word(), word()}, {word(), word(), word()}, word(), {}, coin()},
        .stack_bytes = word(),
        .parameter_bytes = bytes(below(40)),
        .gaps = {text()}};
    Outcome outcome{.printed = text() + "\n" + text(), .notes = {text()}};
    for (std::uint64_t i = 0, count = below(4); i < count; ++i) {
      launch.buffers.push_back({text() + std::to_string(i),
                                {(i + 1) * 8 * gib + below(256)},
                                static_cast<MemoryKind>(below(5)),
                                blob(blob_size()),
                                type(),
                                text(),
                                text(),
                                coin()});
      outcome.set_contents(launch, i, blob(launch.buffers[i].size()));
    }
    return {launch, outcome, {.sequence = random_(), .call_site = {text()}}};
  }

  View view() {
    View made{.type = type(), .kind = static_cast<ViewKind>(below(5)), .offset = below(3)};
    if (made.is_vector()) {
      made.length = random_() >> (8 + below(56));
      made.increment = static_cast<std::int64_t>(1 + below(3)) * (coin() ? 1 : -1);
      return made;
    }
    made.rows = 1 + below(1000);
    made.columns = made.is_packed() ? made.rows : 1 + below(1000);
    if (!made.is_packed()) {
      made.pitch = (made.kind == ViewKind::RowMajor ? made.columns : made.rows) + below(2);
    }
    return made;
  }

 private:
  std::mt19937_64 random_{1};
};

/// Blobs are equal if their hashes are, so this reads them too.
bool holds_same_bytes(const Blob& read, const Blob& written) {
  return read == written && std::ranges::all_of(written.pages(), [&](const Blob::Page& page) {
           const Bytes of_read = read.read_page(page.index);
           const Bytes of_written = written.read_page(page.index);
           return text_of(of_read) == text_of(of_written);
         });
}

void check_reads_back(const RecordedLaunch& read, const RecordedLaunch& written) {
  const auto plain_parts = [](const RecordedLaunch& of) {
    return std::tie(*of.launch.code, of.launch.kernel, of.launch.shape, of.launch.stack_bytes,
                    of.launch.parameter_bytes, of.launch.gaps, of.outcome->printed,
                    of.outcome->notes, of.provenance.sequence, of.provenance.call_site);
  };
  const auto labels = [](const Buffer& of) {
    return std::tie(of.name, of.address, of.kind, of.type, of.view, of.symbol, of.poisoned);
  };
  CHECK((plain_parts(read) == plain_parts(written)));
  REQUIRE(std::ranges::equal(read.launch.buffers, written.launch.buffers, {}, labels, labels));
  for (std::size_t i = 0; i < read.launch.buffers.size(); ++i) {
    CHECK(holds_same_bytes(read.launch.buffers[i].contents, written.launch.buffers[i].contents));
    CHECK(holds_same_bytes(read.outcome->contents_after(read.launch, i),
                           written.outcome->contents_after(written.launch, i)));
  }
}

}  // namespace

TEST_CASE("any launches read back from a snapshot, its copy and its packed form") {
  const TemporaryFolder folder;
  Arbitrary any;
  std::vector<RecordedLaunch> launches;
  SnapshotWriter writer(folder / "s", {}, false);
  while (launches.size() < 40) {
    const RecordedLaunch& recorded = launches.emplace_back(any.recorded_launch());
    writer.add_launch(recorded.launch, recorded.provenance);
    if (any.below(5) == 0) {
      writer.withdraw_launch();
      launches.pop_back();
    } else {
      writer.add_outcome(recorded.launch, *recorded.outcome);
    }
  }
  writer.finish();
  copy_snapshot(Snapshot(folder / "s"), folder / "copy", false);
  pack_snapshot(Snapshot(folder / "s"), folder / "s.zip", false);
  for (const char* name : {"s", "copy", "s.zip"}) {
    const Snapshot snapshot(folder / name);
    REQUIRE(snapshot.size() == launches.size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
      INFO(std::string(name), ", launch ", i);
      check_reads_back(snapshot.at(i), launches[i]);
    }
  }
}

TEST_CASE("any array reads back from a .npy file") {
  const TemporaryFolder folder;
  Arbitrary any;
  for (int trial = 0; trial < 60; ++trial) {
    const ElementType type = any.type();
    const std::uint64_t count = (any.coin() ? 1 : page_size / size_of(type)) + any.below(3) - 1;
    const Blob contents = any.blob(count * size_of(type));
    const fs::path path = folder / fmt::format("{}.npy", trial);
    replace_file(path, 0600, [&](const File& file) { write_npy(file, type, contents); });
    const Array array = read_npy(path, type);
    INFO(count, " of ", to_string(type));
    CHECK(array.shape == std::vector{count});
    CHECK(holds_same_bytes(array.contents, contents));
  }
}

TEST_CASE("any view reads back from its text") {
  Arbitrary any;
  for (int trial = 0; trial < 500; ++trial) {
    const View view = any.view();
    CHECK_MESSAGE(parse_view(to_string(view)) == view, to_string(view));
  }
}

TEST_CASE("any matrix that is printed as CSV reads back as a table") {
  Arbitrary any;
  for (int trial = 0; trial < 200; ++trial) {
    const ElementType type = any.type();
    const View view =
        parse_view(fmt::format("{}[{}x{}]", to_string(type), 2 + any.below(3), 2 + any.below(3)));
    Bytes bytes = any.bytes(view.rows * view.columns * size_of(type));
    for (std::size_t at = 0; at < bytes.size(); at += size_of(type)) {
      // Text does not keep a NaN's bits.
      const MutableByteSpan element = std::span(bytes).subspan(at, size_of(type));
      const std::complex<double> value = decode_element(type, element);
      if (std::isnan(value.real()) || std::isnan(value.imag())) {
        std::ranges::fill(element, std::byte{0});
      }
    }
    std::ostringstream text;
    print_view(text, BoundView(view, "a", Blob::from_bytes(bytes), {}), PrintFormat::Csv);
    INFO(to_string(view), ": ", text.str());
    const Array array = parse_table(text.str(), "a.csv", type, {.delimiter = ','});
    CHECK(array.shape == std::vector{view.rows, view.columns});
    CHECK(array.contents.read_all() == bytes);
  }
}

}  // namespace ptxstep::test
