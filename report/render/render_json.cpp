#include <cmath>

#include "report/render/json.hpp"
#include "report/render/parts.hpp"
#include "report/render/render.hpp"

namespace ptxstep {

Json json_number(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", std::fabs(value)));
}

Json buffer_report_json(const BufferReport& buffer) {
  const Comparison& figures = buffer.comparison;
  Json json{{"buffer", buffer.name},
            {"other_buffer", buffer.other_name},
            {"view", to_string(buffer.typed.view)},
            {"type_from", to_string(buffer.typed.origin)},
            {"written", buffer.written},
            {"elements", figures.elements},
            {"count", figures.count},
            {"tolerated", figures.tolerated}};
  set_if_present(json, "reference", buffer.reference);
  if (const auto& compared = buffer.tensor) {
    const auto form_of = [](const Tensor& each) {
      return TensorElement{each.name, each.type, each.shape};
    };
    json["tensor"] = form_of(compared->tensor);
    json["other_tensor"] = form_of(compared->other);
  }
  if (const auto& first = figures.first) {
    Finding place;
    locate_difference(place, buffer);
    Json element{{"index", place.index.value_or(0)}};
    set_if_present(element, "position", first->position);
    set_if_present(element, "row", place.row);
    set_if_present(element, "column", place.column);
    if (buffer.tensor) {
      element["name"] = describe_first(buffer);
      json["tensor"] = place.tensor.value();
    }
    element["values"] = Json::array({first->a, first->b});
    element["bits"] = Json::array({first->a_bits, first->b_bits});
    json["first"] = element;
  }
  json["max_absolute"] = json_number(figures.max_absolute);
  json["max_relative"] = json_number(figures.max_relative);
  json["max_ulp"] = figures.max_ulp;
  json["norms"] = Json::array({json_number(figures.norm_a), json_number(figures.norm_b)});
  json["norm_of_difference"] = json_number(figures.norm_difference);
  json["nans"] = {figures.nans_a, figures.nans_b};
  json["infinities"] = {figures.infinities_a, figures.infinities_b};
  if (figures.left_out_shared_pages) {
    json["of_differing_pages_only"] = Json::array({"norms", "nans", "infinities"});
  }
  json["bytes_outside_view"] = figures.differing_bytes_outside;
  set_if_present(json, "outside_view", buffer.outside_of);
  if (buffer.is_outside_tensors) {
    json["outside_tensors"] = true;
  }
  return json;
}

namespace {

Json launch_report_json(const LaunchReport& launch) {
  Json json{
      {"launch", launch.launch}, {"kernel", launch.kernel}, {"verdict", to_string(launch.verdict)}};
  set_if_present(json, "other_launch", launch.other_launch);
  add_site_keys(json, launch.site);
  if (const auto& pair = launch.operators) {
    json["kernels"] = pair->kernels;
    json["other_kernels"] = pair->other_kernels;
    set_if_present(json, "other_operator", pair->other_site.name);
    set_if_present(json, "other_module", pair->other_site.module);
  }
  for (const PriorDifference& prior : launch.prior) {
    json["already_differed"].push_back(
        {{"what", to_string(prior.cause)}, {"detail", prior.detail}});
  }
  for (const BufferReport& buffer : launch.buffers) {
    json["buffers"].push_back(buffer_report_json(buffer));
  }
  set_if_present(json, "milliseconds", launch.milliseconds);
  set_if_present(json, "thread_instructions", launch.thread_instructions);
  set_if_present(json, "hashing_milliseconds", launch.hashing_milliseconds);
  if (const std::optional<CheckCoverage>& checks = launch.checks) {
    const auto names = [](const std::vector<Check>& list) {
      Json array = Json::array();
      for (const Check check : list) {
        array.push_back(to_string(check));
      }
      return array;
    };
    json["checks"] = {{"ran", names(checks->ran)},
                      {"not_possible", names(checks->not_possible)},
                      {"bounds_milliseconds", checks->bounds_milliseconds},
                      {"shared_races_milliseconds", checks->shared_races_milliseconds}};
  }
  set_if_present(json, "printed", launch.printed);
  set_if_present(json, "notes", launch.notes);
  set_if_present(json, "problem", launch.problem);
  return json;
}

}  // namespace

std::string render_json(const Report& report) {
  Json json{{"status", to_string(report.status())}, {"findings", report.findings()}};
  const std::vector<std::string> problems = report.all_problems();
  if (!problems.empty()) {
    json["message"] = problems.front();
    json["problems"] = problems;
  }
  for (const LaunchReport& launch : report.launches) {
    for (const Finding& idiom : launch.tolerated) {
      json["tolerated"].push_back(idiom);
    }
  }
  if (report.device) {
    json["device"] = report.device->kind;
    json["device_info"] = *report.device;
  }
  if (report.sweep) {
    add_sweep_json(report, json);
  } else if (report.shrunk) {
    add_shrink_json(report, json);
  } else if (report.vote) {
    add_vote_json(report, json);
  } else {
    if (report.is_by_operator) {
      json["by"] = "operator";
    }
    json["launches"] = Json::array();
    for (const LaunchReport& launch : report.launches) {
      json["launches"].push_back(launch_report_json(launch));
    }
  }
  for (const OutputSummary& output : report.outputs) {
    json["outputs"].push_back({{"buffer", output.name},
                               {"type", output.type},
                               {"count", output.count},
                               {"infinity_norm", json_number(output.infinity_norm)}});
  }
  set_if_present(json, "snapshot", report.snapshot);
  set_if_present(json, "notes", report.notes);
  set_if_present(json, "next", report.next_command);
  return dump_json(json, 2) + "\n";
}

std::string render_error_json(const std::string& message) {
  return dump_json({{"status", "error"}, {"findings", Json::array()}, {"message", message}}, 2) +
         "\n";
}

}  // namespace ptxstep
