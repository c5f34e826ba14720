#pragma once

#include <map>
#include <optional>

#include "harness/compile/compiler.hpp"
#include "replay/launch/triton_recompiler.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// What `replay --with`, `-D`, `--option` and `--grid` ask for.
struct CodeChange {
  std::optional<fs::path> file;

  std::vector<std::string> options;

  const Nvrtc* compiler = nullptr;  ///< If set, rebuilds the snapshot's source.

  std::optional<Dim3> grid{};

  bool keeps_code() const { return !file && options.empty() && compiler == nullptr; }
  bool is_empty() const { return keeps_code() && !grid; }
};

/// Replaces the code of recorded launches.
class CodeChanger {
 public:
  CodeChanger(CodeChange change, int architecture)
      : change_(std::move(change)), architecture_(architecture) {}

  /// Call it before `apply`, with the launches from `first` up to `end`, if the change has a file.
  void prepare(const Snapshot& snapshot, std::size_t first, std::size_t end);

  /// The launch with the new code, or nothing if the change does not concern its kernel: the file
  /// does not define it, or there is no source to rebuild.
  std::optional<Launch> apply(const Launch& launch);

  /// Returns warnings that the new code may misread the launch's memory. Call `apply` first.
  std::vector<std::string> doubts_about(const Launch& launch) const;
  /// Returns those warnings for every kernel that has been changed, and what Triton compiled.
  std::vector<std::string> notes() const;

  /// Throws an InputError that says why the change applies to no launch, with `launch` as example.
  [[noreturn]] void refuse(const Launch& launch);

 private:
  struct NewKernel {
    std::shared_ptr<const Code> code;
    std::string symbol;
    std::vector<std::string> warnings{};
  };

  int architecture_for(const Launch& launch) const;
  std::optional<Launch> with_new_code(const Launch& launch);
  std::optional<NewKernel> build(const Launch& launch);
  /// The new code for all the kernels of the launch's module, built once.
  const Compiled& rebuilt(const Launch& launch);
  Compiled load_file(const Launch& launch, const std::vector<std::string>& kernels) const;

  CodeChange change_;
  int architecture_;
  std::map<std::pair<std::shared_ptr<const Code>, std::string>, std::optional<NewKernel>> kernels_;
  std::map<std::shared_ptr<const Code>, Compiled> builds_;
  CodePool codes_;
  std::optional<TritonRecompiler> triton_;
};

}  // namespace ptxstep
