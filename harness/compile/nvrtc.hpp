#pragma once

#include <string>
#include <vector>

#include "base/shared_library.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// Exactly what is handed to NVRTC.
struct NvrtcJob {
  SourceFile main;
  std::vector<SourceFile> headers;
  std::vector<std::string> options;
  std::vector<std::string> name_expressions;
  /// It may open a file that is neither among `headers` nor its toolkit's.
  bool may_read_other_files = false;
};

struct NvrtcResult {
  bool succeeded = false;
  std::string log;
  std::string ptx;
  std::string cubin;                 ///< Empty for a virtual architecture.
  std::vector<std::string> symbols;  ///< One for each name expression.
};

/// NVRTC, loaded at run time, and the toolkit's headers that go with it.
class Nvrtc {
 public:
  /// The one that this machine has. Throws SystemError, saying how to get it, if there is none.
  static const Nvrtc& get();
  /// Another: its library, or a folder that it is installed under. Throws InputError.
  static Nvrtc at(const fs::path& path);

  const fs::path& path() const { return path_; }
  int version() const { return version_; }  ///< 13000 for 13.0.
  const std::vector<fs::path>& include_folders() const { return include_folders_; }
  /// In rising order: 90 for sm_90.
  std::vector<int> architectures() const;

  NvrtcResult compile(const NvrtcJob& job) const;

 private:
  explicit Nvrtc(const fs::path& path);

  SharedLibrary library_;
  fs::path path_;
  int version_ = 0;
  std::vector<fs::path> include_folders_;
};

}  // namespace ptxstep
