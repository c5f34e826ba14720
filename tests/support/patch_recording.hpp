#pragma once

// What a GPU answered while a launch was checked, as a list in JSON.

#include "harness/machine/machine_check.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::test {

template <typename T>
Json binary_of(const std::vector<T>& items) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(items.data());
  return Json::binary({bytes, bytes + items.size() * sizeof(T)});
}

inline std::uint32_t modes_of(const PatchArena& arena) {
  return load<patch::State>(arena.start).modes;
}

/// Does what the GPU device does with a plain run's outcome under `--check`.
inline Outcome examine(const Launch& launch, Outcome outcome, PatchedKernel& patched) {
  (outcome.fault ? locate_fault : check_machine_code)(launch, patched, outcome);
  return outcome;
}

class RecordingKernel final : public PatchedKernel {
 public:
  RecordingKernel(PatchedKernel& real, Json& answers) : real_(real), answers_(answers) {}

  const ptx::MachineCode& code() const override { return real_.code(); }

  LoadedKernel load(const Launch& launch, patch::PatchSet set) override {
    LoadedKernel kernel = real_.load(launch, set);
    answers_.push_back({{"shared", kernel.static_shared_bytes}, {"stack", kernel.stack_bytes}});
    return kernel;
  }

  PatchedOutcome run(const Launch& launch, const PatchArena& arena) override {
    PatchedOutcome ran = real_.run(launch, arena);
    std::string results;
    for (const auto& [buffer, contents] : ran.outcome.changed) {
      results += text_of(contents.read_all());
    }
    answers_.push_back({{"modes", modes_of(arena)},
                        {"sites", binary_of(ran.sites)},
                        {"faults", ran.outcome.fault.has_value()},
                        {"results", std::hash<std::string>()(results)}});
    return ran;
  }

  void read(std::uint64_t offset, MutableByteSpan bytes) override {
    real_.read(offset, bytes);
    answers_.push_back(binary_of(to_bytes(bytes)));
  }

 private:
  PatchedKernel& real_;
  Json& answers_;
};

/// Throws if it is asked for anything else than was recorded.
class RecordedKernel final : public PatchedKernel {
 public:
  RecordedKernel(ptx::MachineCode code, Json answers)
      : code_(std::move(code)), answers_(std::move(answers)) {}

  const ptx::MachineCode& code() const override { return code_; }

  LoadedKernel load(const Launch& /*launch*/, patch::PatchSet /*set*/) override {
    const Json& answer = next();
    return {.starts = {0},
            .static_shared_bytes = answer.at("shared"),
            .stack_bytes = answer.at("stack")};
  }

  PatchedOutcome run(const Launch& /*launch*/, const PatchArena& arena) override {
    const Json& answer = next();
    require(answer.at("modes") == modes_of(arena));
    PatchedOutcome ran;
    const auto sites = std::as_bytes(std::span(answer.at("sites").get_binary()));
    ran.sites.resize(sites.size() / sizeof(patch::Site));
    std::ranges::copy(sites, std::as_writable_bytes(std::span(ran.sites)).begin());
    ran.outcome.fault = answer.at("faults") ? std::optional(Finding()) : std::nullopt;
    ran.outcome.changed[0] = Blob::from_bytes(bytes_of(answer.at("results").dump()));
    return ran;
  }

  void read(std::uint64_t /*offset*/, MutableByteSpan bytes) override {
    const auto recorded = std::as_bytes(std::span(next().get_binary()));
    require(recorded.size() == bytes.size());
    std::ranges::copy(recorded, bytes.begin());
  }

 private:
  static void require(bool is_as_recorded) {
    if (!is_as_recorded) {
      throw std::logic_error("the runs have changed: see tests/fixtures/machine/record.py");
    }
  }

  const Json& next() {
    require(taken_ < answers_.size());
    return answers_[taken_++];
  }

  ptx::MachineCode code_;
  Json answers_;
  std::size_t taken_ = 0;
};

}  // namespace ptxstep::test
