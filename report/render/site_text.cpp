#include "report/render/site_text.hpp"

#include "base/text.hpp"

namespace ptxstep {
namespace {

std::string host_line_text(std::string_view label, const std::optional<HostLine>& place) {
  if (!place) {
    return {};
  }
  std::string text = fmt::format("  {} {}:{}", label, place->file, place->line);
  if (!place->function.empty()) {
    text += " in " + place->function;
  }
  if (!place->text.empty()) {
    text += fmt::format("\n    {} | {}", place->line, trim(place->text));
  }
  return text + "\n";
}

}  // namespace

std::string name_operator(const OperatorSite& site) {
  return site.module.empty() ? site.name : site.name + " in " + site.module;
}

std::string describe_site(const OperatorSite& site) {
  if (site.name.empty()) {
    return {};
  }
  return fmt::format("operator {}\n{}{}", name_operator(site), host_line_text("at", site.host),
                     host_line_text("in the backward pass of", site.forward));
}

std::string name_host_line(const HostLine& place) {
  return fmt::format("{}:{}", place.file.substr(place.file.rfind('/') + 1), place.line);
}

std::string launch_title(const LaunchReport& launch, const Report& report) {
  // The report may stand for all of an operator's launches.
  const std::string& name =
      launch.operators && !launch.site.name.empty() ? launch.site.name : launch.kernel;
  if (launch.is_before_launch) {
    return fmt::format("{}, before launch {}", name, launch.launch);
  }
  const std::string other =
      launch.other_launch ? fmt::format("; launch {} of {}", *launch.other_launch, report.side_b)
                          : "";
  return fmt::format("launch {} ({}{})", launch.launch, name, other);
}

}  // namespace ptxstep
