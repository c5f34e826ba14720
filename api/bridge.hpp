#pragma once

// Converts between the stable public interface and the internal types, which may change.

#include <memory>

#include <ptxstep/ptxstep.hpp>

#include "replay/result/report.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep::api {

struct Snapshot::State {
  std::unique_ptr<TemporaryFolder> owned_folder;  ///< Holds a session's snapshot on disk.
  ptxstep::Snapshot snapshot;
};

Report to_public(const ptxstep::Report& report);

/// Runs `action`, and turns whatever it throws into the public error.
template <typename Action>
auto with_public_errors(const Action& action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace ptxstep::api
