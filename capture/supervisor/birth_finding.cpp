#include "capture/supervisor/birth_finding.hpp"

#include <algorithm>

#include "capture/frameworks/common/collectives.hpp"
#include "harness/launch/nan_detector.hpp"
#include "snapshot/model/kernel_name.hpp"
#include "snapshot/model/tensor_layout.hpp"

namespace ptxstep {
namespace {

std::string name_and_line(const OperatorSite& site) {
  const std::optional<HostLine>& line = site.forward ? site.forward : site.host;
  const std::string_view link = site.forward ? ", in the backward pass of" : " at";
  return fmt::format("{}{}{}", site.name, site.module.empty() ? "" : " in " + site.module,
                     line ? fmt::format("{} {}:{}", link, line->file, line->line) : "");
}

std::string_view value_of(const Birth& birth) { return birth.is_nan ? "a NaN" : "an infinity"; }

std::string element_of(const Birth& birth) {
  const Tensor* tensor = tensor_of(birth);
  if (tensor == nullptr) {
    return "its output";
  }
  return name_position(tensor->name, position_at(*tensor, birth.address).value());
}

std::string cause_of(const Birth& birth) {
  if (birth.is_nan && birth.infinity_source) {
    return "from an infinity that was born in " + name_and_line(birth.infinity_source->site);
  }
  if (birth.is_nan && birth.read_infinity) {
    return "from an infinity that was there before any scan";
  }
  return birth.has_unknown_past
             ? "unless the memory that it overwrote already held one; that memory was never scanned"
             : "from finite values";
}

std::string describe_arrival(const Birth& birth) {
  if (starts_collective(birth.op.site.name)) {
    return headline_of(birth) + ", which came from some rank's input or from combining them";
  }
  if (birth.launches.empty()) {
    return headline_of(birth) + ", copying it from memory that was not scanned, such as the host's";
  }
  return fmt::format("{} read {} that did not come from any scanned operator",
                     name_and_line(birth.op.site), value_of(birth));
}

}  // namespace

const Tensor* tensor_of(const Birth& birth) {
  const auto found = std::ranges::find_if(birth.op.tensors, [&](const Tensor& tensor) {
    return tensor.role != TensorRole::Input && position_at(tensor, birth.address);
  });
  return found == birth.op.tensors.end() ? nullptr : &*found;
}

std::string headline_of(const Birth& birth) {
  return fmt::format("{} wrote {} to {}", name_and_line(birth.op.site), value_of(birth),
                     element_of(birth));
}

Finding finding_for(const Birth& birth, bool has_grad_scaler) {
  Finding finding{.kind = FindingKind::Nan,
                  .site = birth.op.site,
                  .address = birth.address,
                  .cause = birth.is_nan ? "" : infinity_cause,
                  .is_suspicion = birth.has_unknown_past};
  if (birth.has_arrived) {
    finding.message = describe_arrival(birth);
    return finding;
  }
  finding.message = fmt::format("it made {}, first at {}, {}", value_of(birth), element_of(birth),
                                cause_of(birth));
  if (has_grad_scaler && birth.op.site.forward && (!birth.is_nan || birth.read_infinity)) {
    finding.message += "; GradScaler skips a step whose backward pass overflows";
  }
  if (!birth.launches.empty()) {
    finding.kernel = display_name(birth.launches.back().kernel);
  }
  if (const Tensor* tensor = tensor_of(birth)) {
    locate_in_tensor(finding, *tensor, birth.address);
  }
  return finding;
}

void add_second_run(Birthplace& place, const Birth& birth) {
  if (birth.launches.empty()) {
    return;
  }
  const auto& first = birth.launches.front().choice;
  const auto& last = birth.launches.back().choice;
  // Which of a graph's launches it was is not known.
  if (birth.is_in_graph || !first || !last) {
    place.kernel_in_graph = parse_kernel_name(birth.launches.back().kernel).base;
  } else {
    place.launches = {*first, *last};
  }
}

}  // namespace ptxstep
