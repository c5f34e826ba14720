#pragma once

#include <map>
#include <optional>

#include "harness/compile/compiler.hpp"
#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// What `replay --with`, `-D` and `--option` ask for.
struct CodeChange {
  std::optional<fs::path> file;

  std::vector<std::string> options;

  const Nvrtc* compiler = nullptr;  ///< If set, it rebuilds the snapshot's source.

  bool is_empty() const { return !file && options.empty() && compiler == nullptr; }
};

/// Gives recorded launches other code.
class CodeChanger {
 public:
  CodeChanger(CodeChange change, int architecture)
      : change_(std::move(change)), architecture_(architecture) {}

  /// The launch with the new code, or nothing if the change does not concern its kernel: the file
  /// does not define it, or there is no source to rebuild.
  std::optional<Launch> apply(const Launch& launch);

  /// Why the new code may misread the memory of a launch that it has been applied to.
  const std::vector<std::string>& doubts_about(const Launch& launch) const {
    return kernels_.at({launch.code, launch.kernel}).value().warnings;
  }
  /// The same for all of them.
  std::vector<std::string> warnings() const;

  /// Throws InputError, saying why the change concerns no launch. `launch` is one of them.
  [[noreturn]] void refuse(const Launch& launch);

 private:
  struct NewKernel {
    std::shared_ptr<const Code> code;
    std::string symbol;
    std::vector<std::string> warnings{};
  };

  std::optional<NewKernel> build(const Launch& launch);
  /// The new code for all the kernels of the launch's module, built once.
  const Compiled& rebuilt(const Launch& launch);
  Compiled load_file(const Launch& launch, const std::vector<std::string>& kernels) const;

  CodeChange change_;
  int architecture_;
  std::map<std::pair<std::shared_ptr<const Code>, std::string>, std::optional<NewKernel>> kernels_;
  std::map<std::shared_ptr<const Code>, Compiled> builds_;
  CodePool codes_;
};

}  // namespace ptxstep
