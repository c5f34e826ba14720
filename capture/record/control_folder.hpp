#pragma once

// `ptxstep capture` and the library that it injects talk through a private temporary folder, which
// every process of the program can reach however it was started.

#include <string>
#include <vector>

#include "base/files.hpp"
#include "capture/record/compilation_fields.hpp"
#include "capture/record/selection.hpp"

namespace ptxstep {

struct Triggers {
  bool fault = false;
  bool nan = false;
  bool hang = false;

  bool any() const { return fault || nan || hang; }
};

struct CaptureSettings {
  fs::path snapshot;
  bool overwrite = false;
  std::string kernel_pattern;
  std::string nvtx_range;
  bool profiler_range = false;
  LaunchRange launches;  ///< Counted among those that the other choices let through.
  bool all_memory = false;
  std::uint64_t budget = UINT64_MAX;  ///< For each snapshot's data, in bytes.
  Triggers triggers;
  std::uint64_t history = 0;  ///< How many launches to keep before the one that sets a trigger off.
  double timeout_seconds = 60;
  std::vector<std::string> program;
};

enum class CaptureEventKind {
  Attached,   ///< A process started to use CUDA.
  Kernel,     ///< A kernel was launched for the first time.
  Snapshot,   ///< A snapshot was begun at that path.
  Abandoned,  ///< That snapshot lacks launches that it should have.
  Fault,      ///< A launch in that snapshot has faulted.
  Warning,
  TookOff,  ///< That process has launches that nothing waits for.
  Landed,   ///< That process waited for them before it ended.
};

struct CaptureEvent {
  CaptureEventKind kind = CaptureEventKind::Warning;
  std::string text;
};

class ControlFolder {
 public:
  explicit ControlFolder(fs::path path) : path_(std::move(path)) {}

  void write_settings(const CaptureSettings& settings) const;
  CaptureSettings read_settings() const;

  /// True for the first caller only, among all processes.
  bool claim(std::string_view name) const;

  void post(CaptureEventKind kind, const std::string& text) const;
  std::vector<CaptureEvent> events() const;

 private:
  fs::path path_;
};

}  // namespace ptxstep
