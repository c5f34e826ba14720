#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/finding.hpp"
#include "base/geometry.hpp"
#include "base/texture.hpp"
#include "ptx/exec/program/special_registers.hpp"

namespace ptxstep::ptx {

struct LaunchInput {
  Dim3 grid;  ///< In blocks, even for a kernel marked .blocksareclusters.
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  std::optional<Dim3> cluster;
  bool cooperative = false;
  ByteSpan parameters;
  std::uint32_t multiprocessors = 0;  ///< Zero for as many as the program's GpuModel has.
  std::uint64_t heap_bytes = 0;       ///< The size of malloc's heap, or zero if it is not known.
  std::span<const Texture> textures;
};

class Observer;

struct RunOptions {
  unsigned threads = 0;  ///< Zero for all cores.
  std::optional<double> timeout_seconds;
  std::uint64_t seed = 0;        ///< A nonzero seed picks a random but repeatable schedule.
  std::vector<Dim3> blocks;      ///< If not empty, only the clusters of these blocks run.
  Observer* observer = nullptr;  ///< Needs a program lowered with `observed`.
  /// An alternative to `observer`. It is called once for each host thread, and returns the observer
  /// of that thread's clusters. With several threads, the caller must rerun a faulting launch.
  std::function<Observer*()> make_observer;
  /// Clusters before this one are skipped as already run, for an observer that resumes a launch.
  std::uint64_t first_cluster = 0;
};

struct RunResult {
  std::optional<Finding> fault;
  std::uint32_t access_bytes = 0;  ///< The size of the access that faulted.
  std::string printed;             ///< The output of the device's printf.
  /// The approximate instructions that ran, each listed once, such as "ex2.approx.f32".
  std::vector<std::string> approximate_instructions;
  /// The result may depend on the order of atomics, as when one rounds a floating-point sum or the
  /// value that one returns is used.
  bool used_atomics = false;
  std::uint64_t thread_instructions = 0;
};

}  // namespace ptxstep::ptx
