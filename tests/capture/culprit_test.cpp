#include "capture/supervisor/culprit.hpp"

#include <doctest/doctest.h>

#include "tests/support/checks.hpp"

namespace ptxstep {
namespace {

constexpr DeviceAddress cell_address{4096};

Blob cell_holding(char value) { return Blob::from_bytes(bytes_of({&value, 1})); }

/// Memory is one byte. "set N" stores N, "add" adds 1, and "fail N" faults if it is N or more.
class ObedientDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<const Code> adapt(const std::shared_ptr<const Code>& code,
                                    std::vector<std::string>& /*notes*/) override {
    return code;
  }
  void check(const Launch& /*launch*/) override {}
  Outcome run(const Launch& launch) override {
    const char cell = text_of(launch.buffers[0].contents.read_all())[0];
    if (launch.kernel.starts_with("fail")) {
      return cell < launch.kernel.back()
                 ? Outcome{}
                 : Outcome{.fault = Finding{.kind = FindingKind::Assert, .message = "again"}};
    }
    const char written =
        launch.kernel == "add" ? static_cast<char>(cell + 1) : launch.kernel.back();
    return {.changed = {{0, cell_holding(written)}}};
  }

 private:
  DeviceInfo info_;
};

/// With no backup, so that `cell` is what the memory held after the fault.
SavedBatch batch_over(char cell, const std::vector<std::string>& kernels) {
  SavedBatch batch{.read_after_fault = {cell_address}};
  const Buffer buffer{.name = "x", .address = cell_address, .contents = cell_holding(cell)};
  for (const std::string& kernel : kernels) {
    batch.launches.push_back(
        {Launch{.code = std::make_shared<const Code>(), .kernel = kernel, .buffers = {buffer}}});
  }
  return batch;
}

Culprit culprit_among(const std::vector<SavedBatch>& batches,
                      FindingKind kind = FindingKind::Assert) {
  return find_culprit(batches, {.kind = kind},
                      [](const SavedBatch&) { return std::make_unique<ObedientDevice>(); });
}

std::vector<std::string> accused_in(const Culprit& culprit) {
  std::vector<std::string> kernels;
  std::ranges::transform(culprit.candidates, std::back_inserter(kernels),
                         [](const Candidate& each) { return each.launch.kernel; });
  return kernels;
}

using Kernels = std::vector<std::string>;

TEST_CASE("from a backup, the first launch to fault in order is blamed, over what it was given") {
  SavedBatch batch = batch_over('0', {"add", "fail 1", "fail 0"});
  batch.read_after_fault.clear();
  const Culprit culprit = culprit_among({batch});
  CHECK(culprit.is_blamed);
  CHECK(culprit.doubt.empty());
  REQUIRE(accused_in(culprit) == Kernels{"fail 1"});
  CHECK(culprit.candidates[0].late.empty());
  CHECK(culprit.candidates[0].launch.buffers[0].contents == cell_holding('1'));
}

TEST_CASE("a launch that faults only because the batch ran a second time is not blamed") {
  // The program went from 0 to 1, passed the first test and failed the second.
  const Culprit culprit = culprit_among({batch_over('1', {"add", "fail 2", "fail 1"})});
  CHECK_FALSE(culprit.is_blamed);
  REQUIRE(accused_in(culprit) == Kernels{"fail 1", "add", "fail 2"});
  CHECK(culprit.candidates[0].late == Kernels{"x"});
}

TEST_CASE("a launch that faults only for want of those before it is not blamed") {
  // Something before it faulted, and does not again, so its input was never made.
  const Culprit culprit = culprit_among({batch_over('7', {"fail 9", "set 0", "fail 5"})});
  CHECK_FALSE(culprit.is_blamed);
  CHECK(culprit.candidates.size() == 3);
}

TEST_CASE("a launch whose input was overwritten later is cleared by those before it") {
  const Culprit culprit = culprit_among({batch_over('5', {"set 0", "fail 3", "set 5", "fail 4"})});
  CHECK(culprit.is_blamed);
  CHECK(accused_in(culprit) == Kernels{"fail 4"});
}

TEST_CASE("where more than one launch faults again, they are listed and none is blamed") {
  std::vector<SavedBatch> batches{batch_over('5', {"fail 3"}), batch_over('5', {"fail 4"})};
  SUBCASE("in two streams") {}
  SUBCASE("in one") { batches = {batch_over('5', {"fail 3", "set 5", "fail 4"})}; }
  const Culprit culprit = culprit_among(batches);
  CHECK_FALSE(culprit.is_blamed);
  CHECK(accused_in(culprit) == Kernels{"fail 3", "fail 4"});
}

TEST_CASE("among several launches, none is blamed unless it goes wrong as the program did") {
  std::vector<SavedBatch> batches{batch_over('5', {"set 5"}), batch_over('5', {"fail 4"})};
  FindingKind kind = FindingKind::Assert;
  CHECK(culprit_among(batches, kind).is_blamed);
  SUBCASE("another kind") { kind = FindingKind::OutOfBounds; }
  SUBCASE("no fault") { batches[1].launches[0].launch.kernel = "fail 9"; }
  SUBCASE("a gap") { batches[1].launches[0].launch.gaps = {"a texture"}; }
  const Culprit culprit = culprit_among(batches, kind);
  CHECK_FALSE(culprit.is_blamed);
  CHECK_FALSE(culprit.doubt.empty());
}

TEST_CASE("the only launch in flight is blamed, with a doubt if it does not fault again") {
  const Culprit culprit = culprit_among({batch_over('0', {"fail 1"})});
  CHECK(culprit.is_blamed);
  CHECK_FALSE(culprit.candidates.at(0).fault);
  CHECK_CONTAINS(culprit.doubt, "overwritten");

  SavedBatch before_a_copy = batch_over('0', {"fail 1"});
  before_a_copy.is_followed_by_transfer = true;
  CHECK_FALSE(culprit_among({before_a_copy}).is_blamed);
}

}  // namespace
}  // namespace ptxstep
