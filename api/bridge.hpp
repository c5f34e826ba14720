#pragma once

// Between the public interface, which can never change, and the inside, which can.

#include <memory>

#include <ptxstep/ptxstep.hpp>

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep::api {

struct Snapshot::State {
  std::unique_ptr<TemporaryFolder> owned_folder;  ///< Where a session's snapshot lies.
  ptxstep::Snapshot snapshot;
};

Report to_public(const ptxstep::Report& report);

/// Runs `action`, and turns whatever it throws into the public error.
template <typename Action>
auto with_public_errors(const Action& action) {
  try {
    return action();
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

}  // namespace ptxstep::api
