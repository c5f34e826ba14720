#include "capture/record/culprit.hpp"

#include <doctest/doctest.h>

#include "capture/record/stored_pointers.hpp"
#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

/// Each kernel does what its name says.
class ObedientDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                    std::vector<std::string>& /*notes*/) override {
    return code;
  }
  void check(const Launch& /*launch*/) override {}
  Outcome run(const Launch& launch) override {
    if (const auto kind = parse_finding_kind(launch.kernel)) {
      return {.fault = Finding{.kind = *kind, .message = "again"}};
    }
    return {.changed = {{0, Blob::from_bytes(bytes_of("new"))}}};
  }

 private:
  DeviceInfo info_;
};

Suspects suspects_of(const std::vector<std::string>& kernels, FindingKind kind) {
  Suspects suspects{.fault = {.kind = kind, .message = "the program's"}};
  for (const std::string& kernel : kernels) {
    const Buffer buffer{.name = "x", .address = {4096}, .contents = Blob(3)};
    suspects.launches.push_back({Launch{.kernel = kernel, .buffers = {buffer}}, Outcome{}});
  }
  return suspects;
}

Culprit culprit_of(const Suspects& suspects) {
  return find_culprit(suspects, [] { return std::make_unique<ObedientDevice>(); });
}

TEST_CASE("the node that faults again is the culprit, over what the nodes before it wrote") {
  const Culprit culprit =
      culprit_of(suspects_of({"write", "assert", "write"}, FindingKind::Assert));
  CHECK(culprit.doubt.empty());
  REQUIRE(culprit.launches.size() == 2);
  CHECK(culprit.launches[1].outcome->fault->message == "again");
  CHECK(text_of(culprit.launches[1].launch.buffers[0].contents.read_all()) == "new");
}

TEST_CASE("no node is blamed unless it goes wrong as the program did") {
  Suspects suspects = suspects_of({"write", "out-of-bounds"}, FindingKind::OutOfBounds);
  SUBCASE("another kind") { suspects.fault.kind = FindingKind::Assert; }
  SUBCASE("no fault") { suspects.launches[1].launch.kernel = "write"; }
  SUBCASE("unsaved memory") { suspects.points_to_unsaved_memory = true; }
  SUBCASE("a gap") { suspects.launches[0].launch.gaps = {"a texture"}; }
  const Culprit culprit = culprit_of(suspects);
  CHECK_FALSE(culprit.doubt.empty());
  const Finding& fault = culprit.launches.back().outcome->fault.value();
  CHECK(fault.kind == suspects.fault.kind);
  CHECK_CONTAINS(fault.message, "one of the 2 nodes");
}

TEST_CASE("uploaded pointers last until their bytes are overwritten") {
  StoredPointers stored;
  stored.set({100}, 16, {{7}, {8}});
  stored.set({100}, 8, {{9}});
  stored.set({200}, 8, {{5}});
  CHECK(stored.within({0}, {200}) == std::vector<DeviceAddress>{{7}, {8}, {9}});
  stored.set({96}, 64, {});
  CHECK(stored.within({0}, {300}) == std::vector<DeviceAddress>{{5}});
}

}  // namespace
}  // namespace ptxstep
