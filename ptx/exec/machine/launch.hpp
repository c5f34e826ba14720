#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/finding.hpp"
#include "base/geometry.hpp"
#include "ptx/exec/program/special_registers.hpp"

namespace ptxstep::ptx {

struct LaunchInput {
  Dim3 grid;  ///< In blocks, even for a kernel marked .blocksareclusters.
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  std::optional<Dim3> cluster;
  bool cooperative = false;
  ByteSpan parameters;
  std::uint32_t multiprocessors = default_multiprocessors;  ///< Of the GPU to imitate.
};

class Observer;

struct RunOptions {
  unsigned threads = 0;  ///< Zero for all cores.
  std::optional<double> timeout_seconds;
  std::uint64_t seed = 0;        ///< Any but zero picks a random schedule, the same each time.
  std::vector<Dim3> blocks;      ///< If there are any, only their clusters run.
  Observer* observer = nullptr;  ///< The program must have been lowered to be observed.
  /// In place of `observer`, this is called once for each host thread, whose clusters the result
  /// then observes. If there are several, it is for the caller to run a faulting launch again.
  std::function<Observer*()> make_observer;
  /// Those before it are taken to have run, for an observer that resumes a launch.
  std::uint64_t first_cluster = 0;
};

struct RunResult {
  std::optional<Finding> fault;
  std::uint32_t access_bytes = 0;  ///< Of a faulting access.
  std::string printed;             ///< By the device's printf.
  /// The distinct ones that ran, such as "ex2.approx.f32".
  std::vector<std::string> approximate_instructions;
  /// The result may depend on the order of atomics: a float's was rounded, or a result was used.
  bool used_atomics = false;
  std::uint64_t thread_instructions = 0;
};

}  // namespace ptxstep::ptx
