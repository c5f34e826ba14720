#include "report/html/module_errors.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "report/render/json.hpp"

namespace ptxstep::html {
namespace {

struct ModuleError {
  std::string name;
  std::uint64_t launch = 0;  ///< The one with the greatest relative error.
  std::uint64_t compared = 0;
  std::uint64_t differing = 0;
  double absolute = 0;
  double relative = 0;

  void add(const LaunchReport& report) {
    bool differs = false;
    for (const BufferReport& buffer : report.buffers) {
      const Comparison& figures = buffer.comparison;
      if (!buffer.written || figures.count + figures.tolerated == 0) {
        continue;
      }
      differs = true;
      const bool is_finite = std::isfinite(figures.norm_difference);
      const double scale = std::max(figures.norm_a, figures.norm_b);
      absolute = std::max(absolute, is_finite ? figures.max_absolute : HUGE_VAL);
      if (const double own = is_finite ? figures.norm_difference / scale : HUGE_VAL;
          own > relative) {
        relative = own;
        launch = report.launch;
      }
    }
    if (report.operators && report.operators->estimate) {
      const ErrorEstimate& estimate = *report.operators->estimate;
      differs = true;
      absolute = std::max(absolute, estimate.absolute);
      launch = estimate.relative > relative ? report.launch : launch;
      relative = std::max(relative, estimate.relative);
    }
    ++compared;
    differing += differs ? 1 : 0;
  }
};

}  // namespace

std::vector<Json> errors_by_module(const Report& report) {
  std::vector<ModuleError> modules;
  std::map<std::string, std::size_t> places;
  bool knows_a_module = false;
  for (const LaunchReport& launch : report.launches) {
    if (is_among(launch.verdict, {Verdict::Ran, Verdict::Faulted, Verdict::NotChecked})) {
      continue;
    }
    const OperatorSite& site = launch.site;
    knows_a_module = knows_a_module || !site.module.empty();
    const std::string name =
        (site.module.empty() ? "(no module)" : site.module) + (site.forward ? ", backward" : "");
    const auto [place, is_new] = places.try_emplace(name, modules.size());
    if (is_new) {
      modules.push_back({name, launch.launch});
    }
    modules[place->second].add(launch);
  }
  std::vector<Json> rows;
  for (std::size_t i = 0; knows_a_module && i < modules.size(); ++i) {
    const ModuleError& module = modules[i];
    rows.push_back({{"name", module.name},
                    {"launch", module.launch},
                    {"compared", module.compared},
                    {"differing", module.differing},
                    {"absolute", json_number(module.absolute)},
                    {"relative", json_number(module.relative)}});
  }
  return rows;
}

}  // namespace ptxstep::html
