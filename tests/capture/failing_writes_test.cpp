// A captured program's other threads may go on adding to a snapshot after a write has failed.

#include <csignal>
#include <random>

#include <sys/resource.h>

#include "snapshot/format/snapshot.hpp"
#include "snapshot/format/writer.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::test {
namespace {

/// Whether `write` succeeds while no file may grow beyond `limit`.
template <typename Write>
bool fits_in_files_of(std::uint64_t limit, const Write& write) {
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit lowered{limit, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &lowered);
  bool fits = true;
  try {
    write();
  } catch (const SystemError&) {
    fits = false;
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  return fits;
}

Launch launch_over_noise(std::uint64_t size) {
  std::mt19937_64 random(size);
  std::vector<std::uint64_t> words(size / 8);
  std::ranges::generate(words, std::ref(random));
  return {.code = std::make_shared<const Code>(),
          .buffers = {{.name = "x",
                       .address = {gib},
                       .contents = Blob::from_bytes(std::as_bytes(std::span(words)))}}};
}

}  // namespace

TEST_CASE("what comes after a failed write does not spoil what came before") {
  std::uint64_t size = 0;
  SUBCASE("the journal is torn") { size = 8; }
  SUBCASE("the pack is torn") { size = page_size; }
  SUBCASE("the pack is torn by a write in the background") { size = 17 * mib; }
  const TemporaryFolder folder;
  const Launch first = launch_over_noise(16);
  const Launch second = launch_over_noise(size);
  SnapshotWriter writer(folder / "s", {}, false);
  writer.add_launch(first);
  writer.add_outcome(first, {});

  const std::uint64_t limit = fs::file_size(folder / "s/journal.jsonl") + 10;
  CHECK(!fits_in_files_of(limit, [&] { writer.add_launch(second); }));
  CHECK_THROWS_AS(writer.add_note("there is room again"), SystemError);
  CHECK_THROWS_AS(writer.finish(), SystemError);

  const Snapshot snapshot(folder / "s");
  CHECK(!snapshot.is_finished());
  REQUIRE(snapshot.size() == 1);
  CHECK(snapshot.at(0).launch.buffers[0].contents.read_all() ==
        first.buffers[0].contents.read_all());
}

}  // namespace ptxstep::test
