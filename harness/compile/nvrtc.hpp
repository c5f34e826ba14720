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
  /// NVRTC may open a file that is neither in `headers` nor in its toolkit.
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
  /// The machine's default NVRTC. Throws SystemError, saying how to install it, if there is none.
  static const Nvrtc& get();
  /// Loads the NVRTC at `path`, which is the library or a folder above it. Throws InputError.
  static Nvrtc at(const fs::path& path);

  const fs::path& path() const { return path_; }
  int version() const { return version_; }  ///< 13000 for 13.0.
  const std::vector<fs::path>& include_folders() const { return include_folders_; }
  /// The supported architectures in ascending order: 90 for sm_90.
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
