// What libFuzzer calls. `fuzz --target=NAME` takes libFuzzer's own flags besides.

#include <map>

#include <sys/resource.h>

#include "base/digest.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/fuzz/mutator.hpp"
#include "tests/fuzz/targets.hpp"

namespace ptxstep::fuzz {
namespace {

using FuzzTarget = void (*)(std::string_view);

FuzzTarget chosen_fuzz_target = nullptr;

/// It shows whether two runs tried the same inputs, and whether they got past the first check.
struct FuzzTally {
  std::uint64_t tried = 0;
  std::uint64_t accepted = 0;
  std::uint64_t digest = 0;
} fuzz_tally;

void print_fuzz_tally() {
  fmt::print(stderr, "tried {}, accepted {}, digest {:016x}\n", fuzz_tally.tried,
             fuzz_tally.accepted, fuzz_tally.digest);
}

FuzzTarget fuzz_target_named_in(std::span<char*> arguments) {
  const std::map<std::string, FuzzTarget> targets{
      {"ptx", try_ptx},           {"image", try_image},      {"source", try_source},
      {"executor", try_executor}, {"spec", try_spec},        {"flags", try_flags},
      {"npy", try_npy},           {"table", try_table},      {"view", try_view},
      {"snapshot", try_snapshot}, {"trace", try_trace},      {"folder", try_folder},
      {"packed", try_packed},     {"debugger", try_debugger}};
  for (const auto& [name, target] : targets) {
    if (std::ranges::count(arguments, "--target=" + name) != 0) {
      return target;
    }
  }
  fmt::print(stderr, "usage: fuzz --target=NAME [FOLDER | FILE...]; the names are\n");
  for (const auto& [name, target] : targets) {
    fmt::print("{}\n", name);
  }
  std::exit(2);
}

std::string_view fuzz_text(const std::uint8_t* data, std::size_t size) {
  return text_of(std::as_bytes(std::span(data, size)));
}

std::size_t hand_to_libfuzzer(std::string_view input, std::uint8_t* out, std::size_t maximum) {
  return input.copy(reinterpret_cast<char*>(out), maximum);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  chosen_fuzz_target = fuzz_target_named_in({*argv, static_cast<std::size_t>(*argc)});
  // Pages beyond a budget go to a file, where libFuzzer's limit on memory does not see them.
  const rlimit largest_file{gib, gib};
  ::setrlimit(RLIMIT_FSIZE, &largest_file);
  return std::atexit(print_fuzz_tally);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = fuzz_text(data, size);
  ++fuzz_tally.tried;
  fuzz_tally.digest += digest_of(bytes_of(input)).low;
  fuzz_tally.accepted += accepts([&] { chosen_fuzz_target(input); }) ? 1 : 0;
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t maximum, unsigned seed) {
  const std::string_view input = fuzz_text(data, size);
  return hand_to_libfuzzer(Mutator(seed).mutated(input, input), data, maximum);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                                 const std::uint8_t* donor, std::size_t donor_size,
                                                 std::uint8_t* out, std::size_t maximum,
                                                 unsigned seed) {
  return hand_to_libfuzzer(
      Mutator(seed).mutated(fuzz_text(data, size), fuzz_text(donor, donor_size)), out, maximum);
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)

}  // namespace ptxstep::fuzz
