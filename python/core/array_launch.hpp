#pragma once

// Launches a kernel on arrays that lie in the host's memory.

#include "cli/common/arguments.hpp"
#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep::python {

/// A launch that has run.
struct FinishedLaunch {
  Launch launch;
  Outcome outcome;
  Report report;

  /// Writes the launch as a snapshot, and has the report name it.
  void save(const fs::path& folder, bool overwrite);
};

/// A kernel, and the device that runs it.
class Kernel {
 public:
  /// `device_words` are options of the command line, such as --check and --model. `request` has
  /// what a spec says of its code: "source", "defines", "options" and "kernel".
  static Kernel from_file(const Json& request, const std::vector<std::string>& device_words);
  /// `request` has the kernel's "name", its "ptx", its "compiler" and the texts of its "listings".
  static Kernel from_triton(const Json& request, ByteSpan cubin,
                            const std::vector<std::string>& device_words);

  /// The "name" and "size" of each, whether it "is_pointer", and a scalar's "type" if known.
  Json parameters() const;

  /// `request` is made by python/ptxstep/_launch.py. What the kernel writes is copied to `memories`
  /// if the request asks for that, and the launch has not faulted.
  FinishedLaunch launch(const Json& request, const std::vector<MutableByteSpan>& memories);

 private:
  explicit Kernel(const std::vector<std::string>& device_words);

  DeviceOptions options_;
  std::unique_ptr<Device> device_;
  bool has_run_ = false;
  std::shared_ptr<const Code> code_;
  std::string symbol_;
  std::vector<std::string> notes_;
};

/// The GPU that the CPU imitates under those options.
Json describe_gpu_model(const std::vector<std::string>& device_words);

}  // namespace ptxstep::python
