// The tally's rules, and Slurm's host lists and options.

#include <random>
#include <set>

#include "base/text.hpp"
#include "replay/vote/host_list.hpp"
#include "replay/vote/slurm.hpp"
#include "replay/vote/tally.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep::vote {
namespace {

using KernelIs = Determinism::Kind;

/// A word for each voter, with a digit for the result of each run. "b:" makes it another model.
std::vector<Ballot> ballots_of_words(std::string_view words) {
  std::vector<Ballot> ballots;
  for (std::string_view runs : split(words, ' ')) {
    const bool is_other = runs.starts_with("b:");
    runs.remove_prefix(is_other ? 2 : 0);
    Ballot& ballot = ballots.emplace_back(
        Ballot{.voter = {.host = "n", .device = {.kind = "gpu", .name = is_other ? "B" : "A"}},
               .repeat = runs.size()});
    for (const char result : runs) {
      ballot.add({0, 1, static_cast<ResultId>(result - '0')});
    }
  }
  return ballots;
}

std::string verdicts_on(std::string_view words, KernelIs kind = KernelIs::Shown) {
  const Tally tally = tally_ballots({.launches = {{"k"}}}, ballots_of_words(words),
                                    [&](Place) { return Determinism{kind}; });
  std::vector<std::string> verdicts;
  verdicts.reserve(tally.standings.size());
  for (const Standing& standing : tally.standings) {
    verdicts.emplace_back(to_string(standing.verdict));
  }
  return join(verdicts, " ");
}

TEST_CASE("a majority names the voter that always, sometimes or once differs") {
  CHECK(verdicts_on("111") == "agrees");
  CHECK(verdicts_on("111 222 111") == "agrees persistent agrees");
  CHECK(verdicts_on("111 234 111") == "agrees persistent agrees");
  CHECK(verdicts_on("111 121 111") == "agrees transient agrees");
  CHECK(verdicts_on("111 222 121") == "agrees persistent transient");
  CHECK(verdicts_on("1 2 1") == "agrees outvoted agrees");
  CHECK(verdicts_on("121") == "transient");
}

TEST_CASE("a tie is undecided, and one run alone tests nothing") {
  CHECK(verdicts_on("11 22") == "undecided undecided");
  CHECK(verdicts_on("11 22 11 22") == "undecided undecided undecided undecided");
  CHECK(verdicts_on("11 22 12") == "undecided undecided transient");
  CHECK(verdicts_on("1 2 3") == "undecided undecided undecided");
  CHECK(verdicts_on("1") == "not-tested");
}

TEST_CASE("models vote apart") {
  CHECK(verdicts_on("11 11 11 b:22 b:22") == "agrees agrees agrees agrees agrees");
  CHECK(verdicts_on("11 11 b:22") == "agrees agrees undecided");
  CHECK(verdicts_on("11 b:22 b:22 b:11") == "agrees agrees agrees persistent");
}

TEST_CASE("a kernel that varies by itself blames nobody") {
  CHECK(verdicts_on("12 13 11", KernelIs::VariesByDesign) == "not-tested not-tested not-tested");
  CHECK(verdicts_on("11 11 22", KernelIs::VariesByDesign) == "agrees agrees undecided");
  CHECK(verdicts_on("11 11 22", KernelIs::Undefined) == "not-tested not-tested not-tested");
  CHECK(verdicts_on("12 21 11", KernelIs::Unknown) == "not-tested not-tested not-tested");
}

TEST_CASE("a kernel that may have a race needs more wrong runs before a voter is blamed") {
  CHECK(verdicts_on("111111 111111 111112", KernelIs::Unknown) == "agrees agrees undecided");
  CHECK(verdicts_on("1111111 1111111 1222222", KernelIs::Unknown) == "agrees agrees transient");
  CHECK(verdicts_on("1 1 2", KernelIs::Unknown) == "agrees agrees undecided");
}

TEST_CASE("in random fleets, exactly the planted faults are found") {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    CAPTURE(trial);
    const auto launches = static_cast<Place>(1 + random() % 6);
    const auto repeat = static_cast<std::uint32_t>(2 + random() % 5);
    std::vector<Ballot> ballots(3 + random() % 20, Ballot{.repeat = repeat});
    std::vector<VoterVerdict> planted(ballots.size(), VoterVerdict::Agrees);
    constexpr std::array faults{VoterVerdict::Persistent, VoterVerdict::Transient,
                                VoterVerdict::NotTested};
    for (std::size_t i = 0; i < (ballots.size() - 1) / 2; ++i) {
      planted[random() % ballots.size()] = faults.at(random() % faults.size());
    }
    for (std::size_t voter = 0; voter < ballots.size(); ++voter) {
      const Place odd = random() % launches;
      const std::uint32_t slips = planted[voter] == VoterVerdict::Transient ? 1 : 0;
      const std::uint32_t wrong = planted[voter] == VoterVerdict::Persistent ? repeat : slips;
      const Place end = planted[voter] == VoterVerdict::NotTested ? odd : launches;
      for (Place place = 0; place < end; ++place) {
        ballots[voter].add({place, repeat - (place == odd ? wrong : 0), place});
        ballots[voter].add({place, place == odd ? wrong : 0, 100 + random() % 2});
      }
    }
    const Tally tally = tally_ballots({.launches = std::vector<ElectionLaunch>(launches)}, ballots,
                                      [](Place) { return Determinism{KernelIs::Shown}; });
    CHECK(std::ranges::equal(tally.standings, planted, {}, &Standing::verdict));
  }
}

TEST_CASE("hosts are written as Slurm writes them") {
  CHECK(to_host_list({"gpu07", "gpu02", "login", "gpu01", "gpu03", "gpu02"}) ==
        "gpu[01-03,07],login");
  CHECK(to_host_list({"n10", "n9", "n09"}) == "n[9,09-10]");
  CHECK(to_host_list({}).empty());
  CHECK(join(hosts_in_list("r[1-2]n[08-09],x"), " ") == "r1n08 r1n09 r2n08 r2n09 x");
  for (const char* host : {"", "a,b", "n[1]", "a b", "$(x)", "-x", "ALL"}) {
    CHECK_FALSE(fits_in_host_list(host));
  }
  for (const char* list : {"n[1", "n[2-1]", "n[a]", "n[]", "n[0-9999999]"}) {
    CHECK_THROWS_AS(hosts_in_list(list), InputError);
  }
}

TEST_CASE("a host list gives back exactly the hosts that it was made of") {
  std::mt19937_64 random(2);
  constexpr std::array stems{"n", "n1-", "gpu.", "", "r2n"};
  for (int trial = 0; trial < 200; ++trial) {
    std::set<std::string> hosts;
    for (std::uint64_t left = random() % 40; left != 0; --left) {
      hosts.insert(fmt::format("{}{:0{}}", stems.at(random() % stems.size()), random() % 13,
                               1 + random() % 3));
    }
    const std::string list = to_host_list({hosts.begin(), hosts.end()});
    std::vector<std::string> listed = hosts_in_list(list);
    std::ranges::sort(listed);
    CHECK_MESSAGE(std::ranges::equal(listed, hosts), list);
  }
}

TEST_CASE("srun gets one task for each GPU, and its options as text") {
  const auto after_defaults = [](std::string_view options) {
    const std::string line = join(srun_command(options, "j", {"w"}), "|");
    return line.substr(line.find("--wait=0|") + 9);
  };
  CHECK(after_defaults("-N 2 --gres=gpu:h100:4") ==
        "--ntasks-per-node=4|-N|2|--gres=gpu:h100:4|--|w");
  CHECK(after_defaults("-G6") == "--ntasks=6|-G6|--|w");
  CHECK(after_defaults("-n 3 --gpus 6") == "-n|3|--gpus|6|--|w");
  CHECK(after_defaults("-w n[1-2] --comment='$(a); b'") == "-w|n[1-2]|--comment=$(a); b|--|w");
  for (const char* options :
       {"-N 2 hostname", "--label hostname", "-l hostname", "-N2 -- x", "--comment='open"}) {
    CHECK_THROWS_AS(after_defaults(options), InputError);
  }
}

}  // namespace
}  // namespace ptxstep::vote
