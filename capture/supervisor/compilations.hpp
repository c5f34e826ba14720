#pragma once

#include <map>
#include <set>

#include "base/files.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// What the captured program has compiled with NVRTC.
class Compilations {
 public:
  explicit Compilations(fs::path control_folder) : folder_(std::move(control_folder)) {}

  /// Gives `code` its source and PTX, if NVRTC made `image`.
  void complete(Code& code, ByteSpan image);

 private:
  fs::path folder_;
  std::set<fs::path> seen_;
  std::map<Digest, fs::path> by_output_;
};

}  // namespace ptxstep
