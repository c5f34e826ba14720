#include "capture/frameworks/common/call_site.hpp"

#include <algorithm>

#include <doctest/doctest.h>

namespace ptxstep {
namespace {

[[gnu::noinline]] const CallSite* launch_from_here(CallSites& sites) {
  const auto* site = sites.here();
  CHECK(std::ranges::count(site->return_addresses(), __builtin_return_address(0)) == 1);
  return site;
}

TEST_CASE("call sites at the same depth are told apart, and each is walked once") {
  CallSites sites;
  std::vector<const CallSite*> seen;
  for (int round = 0; round < 2; ++round) {
    seen.push_back(launch_from_here(sites));
    seen.push_back(launch_from_here(sites));
  }
  CHECK((seen[0] != seen[1]));
  CHECK((seen[0] == seen[2]));
  CHECK((seen[1] == seen[3]));
}

}  // namespace
}  // namespace ptxstep
