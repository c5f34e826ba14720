// record_patch_runs SNAPSHOT FILE: checks each launch on a GPU, and saves what the GPU answered.

#include "base/files.hpp"
#include "harness/open_device.hpp"
#include "snapshot/format/snapshot.hpp"
#include "tests/support/patch_recording.hpp"

int main(int count, char** words) try {
  using namespace ptxstep;
  if (count != 3) {
    throw InputError("usage: record_patch_runs SNAPSHOT FILE");
  }
  const Snapshot snapshot(words[1]);
  const std::unique_ptr<Device> gpu = open_device({.name = "gpu"});
  Json launches = Json::array();
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const RecordedLaunch recorded = snapshot.at(number);
    const Outcome& outcome = recorded.outcome.value();
    Json answers = Json::array();
    gpu->with_patches(recorded.launch,
                      outcome.fault ? std::optional(outcome.fault->kind) : std::nullopt,
                      [&](PatchedKernel& patched) {
                        test::RecordingKernel recording(patched, answers);
                        test::examine(recorded.launch, outcome, recording);
                      });
    launches.push_back(std::move(answers));
  }
  std::string bytes;
  Json::to_cbor(launches, bytes);
  write_file(words[2], bytes);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 2;
}
