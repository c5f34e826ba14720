// Loads and stores of words use vector instructions, and reuse what they found out about their last
// access. Those of half words do neither, so moving each word in two halves holds one against the
// other.

#include <functional>
#include <numeric>
#include <random>

#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

constexpr std::int32_t inactive = -1;
constexpr std::uint32_t shared_words = 1024;

/// One thread block of one warp. In each turn a lane reads its byte offset from `offsets`, and
/// unless that is `inactive` swaps the word there for a new one. Every loaded word goes to `seen`.
std::string swapping_kernel(std::string_view space, bool in_halves, std::size_t turns) {
  const bool is_shared = space == "shared";
  const std::string swap = in_halves ? "@p ld.{0}.u16 h0, [{1}]; @p ld.{0}.u16 h1, [{1}+2];"
                                       "@p mov.b32 word, {{h0, h1}}; mov.b32 {{h0, h1}}, fresh;"
                                       "@p st.{0}.u16 [{1}], h0; @p st.{0}.u16 [{1}+2], h1;"
                                     : "@p ld.{0}.u32 word, [{1}]; @p st.{0}.u32 [{1}], fresh;";
  return fmt::format(
      R"({}.entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2) {{
        .reg .pred p; .reg .b16 h<2>; .reg .b32 fresh, word, offset, near;
        .reg .b64 data, offsets, seen, far, place;
        .shared .align 4 .b32 tile[{}];
        ld.param.u64 data, [p0]; ld.param.u64 offsets, [p1]; ld.param.u64 seen, [p2];
        mov.u32 fresh, %tid.x;
      TURN:
        mad.wide.u32 place, fresh, 4, offsets; ld.global.u32 offset, [place];
        setp.ne.s32 p, offset, -1;
        cvt.s64.s32 far, offset; add.u64 far, far, data;
        mov.u32 near, tile; add.u32 near, near, offset;
        {}
        mad.wide.u32 place, fresh, 4, seen; st.global.u32 [place], word;
        add.u32 fresh, fresh, 32; setp.lt.u32 p, fresh, {}; @p bra TURN;
      }})",
      ptx_header, shared_words, fmt::format(fmt::runtime(swap), space, is_shared ? "near" : "far"),
      32 * turns);
}

CpuOutcome swap_words(std::string_view space, bool in_halves, std::size_t words,
                      const std::vector<std::int32_t>& offsets) {
  std::vector<std::uint32_t> data(words);
  std::iota(data.begin(), data.end(), 0x1234'0000);
  return run_on_buffers(program_of(swapping_kernel(space, in_halves, offsets.size() / 32)),
                        {.block = {32}},
                        {blob_holding(data), blob_holding(offsets), Blob(4 * offsets.size())});
}

/// Each pattern of lanes is repeated at several places, under several masks.
std::vector<std::int32_t> wandering_offsets(std::uint32_t words) {
  std::mt19937 random(1);
  std::vector<std::uint32_t> scattered(32);
  std::ranges::generate(scattered, [&] { return random() % 200; });
  const std::vector<std::function<std::uint32_t(std::uint32_t)>> patterns{
      [](std::uint32_t /*lane*/) { return 0U; },
      [](std::uint32_t lane) { return lane; },
      [](std::uint32_t lane) { return 31 - lane; },
      [](std::uint32_t lane) { return lane % 16; },
      [](std::uint32_t lane) { return lane / 4 * 9; },
      [](std::uint32_t lane) { return lane < 8 ? lane : 40; },
      [](std::uint32_t lane) { return lane == 31 ? 99 : lane; },
      [&](std::uint32_t lane) { return lane * (words / 40); },
      [&](std::uint32_t lane) { return scattered[lane]; }};
  std::vector<std::int32_t> offsets;
  for (const std::uint32_t mask : {0xFFFF'FFFFU, 0xFFFFU, 0xFFFF'FFFEU, 0x8421'FF00U}) {
    for (const auto& pattern : patterns) {
      std::uint32_t room = words;
      for (std::uint32_t lane = 0; lane < 32; ++lane) {
        room = std::min(room, words - 1 - pattern(lane));
      }
      const std::uint32_t across_pages = std::min<std::uint32_t>(room, page_size / 4 - 3);
      for (const std::uint32_t start : {5U, 6U, room, across_pages, room / 2, 0U}) {
        for (std::uint32_t lane = 0; lane < 32; ++lane) {
          const auto offset = static_cast<std::int32_t>(4 * (start + pattern(lane)));
          offsets.push_back((mask >> lane & 1U) != 0 ? offset : inactive);
        }
      }
    }
  }
  return offsets;
}

}  // namespace

TEST_CASE("vector instructions move words as the general handlers do") {
  for (const std::string_view space : {"global", "shared"}) {
    INFO(std::string(space));
    const std::uint32_t words = space == "shared" ? shared_words : 5 * page_size / 4 + 7;
    const std::vector<std::int32_t> offsets = wandering_offsets(words);
    const CpuOutcome whole = swap_words(space, false, words, offsets);
    const CpuOutcome halves = swap_words(space, true, words, offsets);
    REQUIRE(!whole.fault);
    REQUIRE(!halves.fault);
    CHECK(whole.buffers[0] == halves.buffers[0]);
    CHECK(whole.buffers[2] == halves.buffers[2]);
  }
}

TEST_CASE("an access that repeats the last one further on is still checked") {
  const auto fault_at = [](std::string_view space, std::int32_t start) {
    std::vector<std::int32_t> offsets;
    for (const std::int32_t first : {0, 4, start}) {
      for (std::int32_t lane = 0; lane < 32; ++lane) {
        offsets.push_back(first + 4 * lane);
      }
    }
    const CpuOutcome outcome = swap_words(space, false, shared_words, offsets);
    return outcome.fault ? std::optional(outcome.fault->kind) : std::nullopt;
  };
  constexpr auto last_start = static_cast<std::int32_t>(4 * (shared_words - 32));
  for (const std::string_view space : {"global", "shared"}) {
    INFO(std::string(space));
    CHECK(!fault_at(space, last_start));
    CHECK(fault_at(space, last_start + 4) == FindingKind::OutOfBounds);
    CHECK(fault_at(space, -4) == FindingKind::OutOfBounds);
    CHECK(fault_at(space, 10) == FindingKind::Misaligned);
  }
}

}  // namespace ptxstep::test
