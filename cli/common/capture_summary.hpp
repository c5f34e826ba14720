#pragma once

#include "capture/supervisor/capture_log.hpp"
#include "capture/supervisor/settings.hpp"
#include "cli/common/arguments.hpp"
#include "replay/result/report.hpp"
#include "snapshot/model/json.hpp"

namespace ptxstep {

/// What `capture` says once the program has ended.
class CaptureSummary {
 public:
  CaptureSummary(const CaptureResult& result, const CaptureSettings& settings,
                 const Arguments& arguments);

  std::string text() const;
  Json json() const;

 private:
  void add_snapshot(const fs::path& folder);
  void add_site(const OperatorSite& site);
  void add_birthplaces();
  void add_suspects(const Failure& failure);
  void add_second_run(const Failure& failure);
  void add_how_it_ended();
  void add_problem(std::string text);

  const CaptureResult& result_;
  const CaptureSettings& settings_;
  const Arguments& arguments_;
  Report report_;
  std::vector<std::string> lines_;
  std::string rerun_;
  std::string rerun_for_history_;
};

}  // namespace ptxstep
