#include "replay/vote/determinism.hpp"

#include "base/text.hpp"
#include "harness/cpu/executor_input.hpp"
#include "harness/launch/module_facts.hpp"
#include "harness/launch/other_build.hpp"
#include "harness/machine/patched_kernel.hpp"
#include "harness/open_device.hpp"
#include "ptx/exec/program/lowered_kernel.hpp"
#include "replay/operators/operator_kinds.hpp"
#include "snapshot/model/failures.hpp"

namespace ptxstep::vote {
namespace {

/// Throws Error if the CPU cannot read the kernel.
std::string reason_in_ptx(const Launch& launch) {
  const auto facts = ModuleFacts::of(launch.code);
  const ptx::Program program(facts->module(), launch.kernel, cpu_lowering_of(launch, false));
  const ptx::LoweredKernel& kernel = program.lowered();
  if (std::ranges::any_of(kernel.ops, [](const ptx::Op& op) {
        return (op.notes & ptx::note_ordered_atomic) != 0;
      })) {
    return "it has atomics whose order can change its result";
  }
  for (const std::string& name : kernel.approximations) {
    if (name.starts_with('%') || name == "malloc") {
      return fmt::format("it uses {}, which depends on the state of the GPU", name);
    }
  }
  return {};
}

std::string reason_in_machine_code(const Launch& launch, int architecture) {
  const std::optional<ptx::MachineCode> code = find_machine_code(launch, architecture);
  if (code && code->has_atomics()) {
    return "its machine code has atomics, whose order may change its result";
  }
  return code && code->calls_malloc() ? "it uses malloc, which depends on the state of the GPU"
                                      : "";
}

bool makes_result_undefined(const Finding& finding) {
  return !finding.is_suspicion &&
         is_among(finding.kind, {FindingKind::Race, FindingKind::Uninitialized,
                                 FindingKind::Barrier, FindingKind::OutOfBounds});
}

}  // namespace

std::string reason_to_vary(const Launch& launch, int architecture) {
  try {
    return reason_in_ptx(launch);
  } catch (const Error&) {
    if (launch.op && adds_with_atomics(launch.op->site.name)) {
      return launch.op->site.name + " adds floats with atomics";
    }
  }
  try {
    return reason_in_machine_code(launch, architecture);
  } catch (const Error&) {
    return {};
  }
}

Determinism check_determinism(const Launch& launch, double seconds) {
  using enum Determinism::Kind;
  if (!launch.code->has_ptx()) {
    return {Unknown, "it has no PTX"};
  }
  try {
    const auto cpu = open_device({.name = "cpu", .timeout_seconds = seconds, .check = true});
    // Memory that a program left unwritten is still the same for every voter.
    Launch as_replayed = launch;
    for (Buffer& buffer : as_replayed.buffers) {
      buffer.poisoned = false;
    }
    cpu->look_ahead(as_replayed);
    cpu->check(as_replayed);
    const Outcome outcome = cpu->run(as_replayed);
    const std::vector<Finding> failures = failures_of(outcome);
    if (const auto found = std::ranges::find_if(failures, makes_result_undefined);
        found != failures.end()) {
      if (target_of_other_build(launch)) {
        return {Unknown, "its PTX is not the build that the GPU ran"};
      }
      return {Undefined,
              fmt::format("the checkers have a finding in it ({})", to_string(found->kind)),
              *found};
    }
    if (outcome.fault && outcome.fault->kind == FindingKind::Hang) {
      return {Unknown, "the CPU did not finish it in time"};
    }
    // Stores that race with the same purpose are tolerated, but need not give one result.
    return outcome.tolerated.empty() ? Determinism{Shown}
                                     : Determinism{Unknown, "it has races that --check tolerates"};
  } catch (const Error& error) {
    return {Unknown, error.what()};
  }
}

}  // namespace ptxstep::vote
