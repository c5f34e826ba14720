#include "replay/diff/match_launches.hpp"
#include "replay/run/chain.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

/// Each launch is two characters: its kernel, and its inputs.
std::vector<LaunchIdentity> series_of(std::string_view text) {
  std::vector<LaunchIdentity> series;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    series.push_back({.kernel = digest_of(bytes_of(text.substr(at, 1))),
                      .inputs = digest_of(bytes_of(text.substr(at + 1, 1)))});
  }
  return series;
}

/// "=" for each pair, "<" for a launch that only the first side has, and ">" for the second.
std::string alignment_of_series(std::string_view a, std::string_view b) {
  std::string picture;
  for (const LaunchPair& pair : match_launches(series_of(a), series_of(b))) {
    const char lone = pair.a ? '<' : '>';
    picture += pair.a && pair.b ? '=' : lone;
  }
  return picture;
}

Blob blob_of_ints(const std::vector<int>& values) {
  return Blob::from_bytes(std::as_bytes(std::span(values)));
}

Launch launch_over(const std::vector<int>& values) {
  return {.buffers = {{.name = "x",
                       .address = {mib},
                       .contents = blob_of_ints(values),
                       .type = ElementType::I32}}};
}

}  // namespace

TEST_CASE("launches line up by kernel and then by inputs") {
  CHECK(alignment_of_series("a1b1c1", "a2b2c2") == "===");
  CHECK(alignment_of_series("a1b1", "w1a1x1b1y1") == ">=>=>");
  CHECK(alignment_of_series("a1w1b1", "a1b1") == "=<=");
  CHECK(alignment_of_series("a1a2a3", "a0a1a2a3") == ">===");
  CHECK(alignment_of_series("a1a2", "a7a8a9") == "==>");
  CHECK(alignment_of_series("a1b1c1", "a1z1c1") == "===");
  CHECK(alignment_of_series("w1a1b1", "a1b1z1") == "<==>");
  CHECK(alignment_of_series("", "a1") == ">");
}

TEST_CASE("a chain carries replayed values but not over what the host has since written") {
  const RecordedLaunch first{launch_over({0, 0, 0}),
                             Outcome{.changed = {{0, blob_of_ints({1, 2, 3})}}}};
  Chain chain;
  chain.advance(first, first.launch, {.changed = {{0, blob_of_ints({0x101, 0x102, 0x103})}}});
  Launch second = launch_over({1, 9, 3});
  chain.feed(second);
  CHECK(second.buffers[0].contents == blob_of_ints({0x101, 9, 0x103}));
}

TEST_CASE("a chain follows a copy and ends at a write of the same value") {
  const RecordedLaunch first{launch_over({0, 0, 0}),
                             Outcome{.changed = {{0, blob_of_ints({1, 2, 3})}}}};
  Chain chain;
  chain.advance(first, first.launch, {.changed = {{0, blob_of_ints({0x101, 0x102, 0x103})}}});
  chain.follow(
      {{.to = {mib + 8}, .size = 4, .from = DeviceAddress{mib}}, {.to = {mib + 4}, .size = 4}});
  Launch second = launch_over({1, 2, 1});
  chain.feed(second);
  CHECK(second.buffers[0].contents == blob_of_ints({0x101, 2, 0x101}));
}

}  // namespace ptxstep
