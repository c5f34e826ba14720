#pragma once

#include <vector>

#include "harness/compile/header_collector.hpp"
#include "harness/compile/nvrtc.hpp"

namespace ptxstep {

/// Makes NVRTC's job from a Source, and learns from failed compilations which headers it lacks.
class JobBuilder {
 public:
  /// With `collector`, headers that turn out to be missing are read from disk into `source`.
  JobBuilder(const Nvrtc& nvrtc, Source& source, int architecture, const HeaderCollector* collector)
      : nvrtc_(nvrtc), source_(source), architecture_(architecture), collector_(collector) {}

  NvrtcJob job() const;

  /// Reads the log of a failed compilation. Returns true if that gave the next job a new header.
  bool learn_from(const std::string& log);

 private:
  bool may_read_other_files() const;

  const Nvrtc& nvrtc_;
  Source& source_;
  int architecture_;
  const HeaderCollector* collector_;
  std::vector<SourceFile> answers_;
  bool leaves_a_path_to_nvrtc_ = false;  ///< An `#include MACRO` names a file outside the toolkit.
};

/// The header that a log says could not be opened.
std::optional<std::string> missing_header(const std::string& log);

}  // namespace ptxstep
