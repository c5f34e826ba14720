#include "investigate/step/inquiry.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/open_device.hpp"
#include "investigate/step/divergence.hpp"
#include "investigate/step/live_tracer.hpp"
#include "investigate/step/places.hpp"
#include "investigate/step/stored_trace.hpp"
#include "replay/diff/buffer_matching.hpp"
#include "replay/launch/recorded_variables.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

const BufferReport* first_differing(const LaunchReport& report) {
  const auto found = std::ranges::find_if(report.buffers, [](const BufferReport& buffer) {
    return buffer.written && buffer.comparison.first;
  });
  return found != report.buffers.end() ? &*found : nullptr;
}

std::multiset<std::string> synchronisation_of(const ptx::TracedKernel& kernel) {
  std::multiset<std::string> opcodes;
  for (const ptx::TraceSite& site : kernel.sites()) {
    using enum ptx::Category;
    if (site.is(Atomic, Barrier, Mbarrier, Fence) ||
        site.uses->semantics == ptx::Semantics::Volatile || site.uses->acquires() ||
        site.uses->releases()) {
      opcodes.insert(site.form);
    }
  }
  return opcodes;
}

bool is_as_initialised(const Side& side, const Buffer& buffer) {
  return buffer.is_variable() && initial_value(side.launch.code, buffer.symbol) == buffer.contents;
}

bool already_differed(const LaunchReport& report, Cause cause) {
  return std::ranges::count(report.prior, cause, &PriorDifference::cause) != 0;
}

}  // namespace

Inquiry::Inquiry(Side& first, Side& second, const StepOptions& given, LaunchReport& compared)
    : a(first),
      b(second),
      options(given),
      report(compared),
      kernel_a_(traced_kernel_of(a.launch)),
      kernel_b_(a.launch.code->ptx == b.launch.code->ptx && a.launch.kernel == b.launch.kernel
                    ? kernel_a_
                    : traced_kernel_of(b.launch)) {}

Timeline Inquiry::timeline_of(const Side& side, ptx::Detail detail) const {
  if (side.device) {
    return {side, kernel_of(side), std::make_unique<LiveTracer>(side, kernel_of(side), detail)};
  }
  if (!side.outcome.trace) {
    throw TraceError("{} holds no trace", side.label);
  }
  return {side, kernel_of(side), open_stored_trace(side, kernel_of(side))};
}

std::optional<std::uint64_t> Inquiry::differing_address(bool worst) const {
  if (first_differing(report) == nullptr || !worst) {
    return first_differing_address(report, a, b);
  }
  std::uint64_t greatest = 1;
  for (const BufferReport& each : report.buffers) {
    greatest = std::max(greatest, each.comparison.max_ulp);
  }
  const std::optional<Outcome> of_a = a.outcome;
  const std::optional<Outcome> of_b = b.outcome;
  const LaunchReport beyond =
      compare_launches(0, {a.launch, of_a, a.info, a.label}, {b.launch, of_b, b.info, b.label},
                       {{.ulp = greatest - 1}, options.compare.views});
  return first_differing_address(first_differing(beyond) != nullptr ? beyond : report, a, b);
}

std::optional<std::uint64_t> first_differing_address(const LaunchReport& report, const Side& a,
                                                     const Side& b) {
  const BufferReport* buffer = first_differing(report);
  if (buffer == nullptr) {
    return std::nullopt;
  }
  const auto after = [](const Side& side, const std::string& name) -> const Blob& {
    return side.outcome.contents_after(
        side.launch,
        static_cast<std::size_t>(side.launch.find_buffer(name) - side.launch.buffers.data()));
  };
  const std::size_t size = size_of(buffer->typed.view.type);
  const std::uint64_t offset = buffer->comparison.first->index * size;
  const Bytes of_a = after(a, buffer->name).read(offset, size);
  const Bytes of_b = after(b, buffer->other_name).read(offset, size);
  const auto within =
      static_cast<std::uint64_t>(std::ranges::mismatch(of_a, of_b).in1 - of_a.begin());
  return a.launch.find_buffer(buffer->name)->address.value + offset + within % size;
}

void name_output(Finding& finding, const LaunchReport& report, const Side& a,
                 std::uint64_t address) {
  const auto place = AddressMap(a.launch.buffers).resolve({address});
  if (!place) {
    return;
  }
  finding.buffer = a.launch.buffers[place->buffer].name;
  if (const auto element =
          locate_element(finding, a.launch, a.launch.buffers[place->buffer], {address})) {
    finding.message += "; it reaches " + *element;
    return;
  }
  const auto buffer = std::ranges::find(report.buffers, finding.buffer, &BufferReport::name);
  finding.index =
      place->offset / (buffer != report.buffers.end() ? size_of(buffer->typed.view.type) : 1);
  finding.message += fmt::format("; it reaches {}[{}]", finding.buffer, *finding.index);
}

std::optional<Finding> Inquiry::checkers_find(FindingKind kind) {
  if (!checked_) {
    checked_.emplace();
    DeviceOptions checking = options.device;
    checking.name = "cpu";
    checking.check = true;
    for (const Side* side : kernel_a_ == kernel_b_ ? std::vector{&a} : std::vector{&a, &b}) {
      const std::unique_ptr<Device> device = open_device(checking);
      device->look_ahead(side->launch);
      for (Finding& finding : device->run(side->launch).findings) {
        if (side == &b && std::ranges::count(*checked_, finding.kind, &Finding::kind) == 0) {
          report.code.place_in_second(finding);
        }
        if (finding.kind == FindingKind::Race) {
          racing_.insert(side);
        }
        checked_->push_back(std::move(finding));
      }
    }
  }
  const auto found = std::ranges::find(*checked_, kind, &Finding::kind);
  return found != checked_->end() ? std::optional(*found) : std::nullopt;
}

std::optional<Finding> Inquiry::broken_rule() {
  for (const auto& [kind, cause] : {std::pair(FindingKind::Race, DivergenceClass::Race),
                                    {FindingKind::Uninitialized, DivergenceClass::Unwritten},
                                    {FindingKind::Barrier, DivergenceClass::Race},
                                    {FindingKind::OutOfBounds, DivergenceClass::Unwritten}}) {
    if (auto finding = checkers_find(kind)) {
      finding->message = fmt::format("most likely the kernel's own fault, {}: {}", to_string(kind),
                                     finding->message);
      finding->kind = FindingKind::Divergence;
      finding->cause = divergence_class_names.name(cause);
      finding->source =
          source_line(*report.code.of(*finding), finding->file, finding->line.value_or(0));
      return finding;
    }
  }
  return std::nullopt;
}

bool Inquiry::may_differ_by_race() {
  return (!are_outputs_traced() ||
          synchronisation_of(*kernel_a_) != synchronisation_of(*kernel_b_)) &&
         checkers_find(FindingKind::Race);
}

bool Inquiry::races_on_both_sides() {
  return checkers_find(FindingKind::Race) && (kernel_a_ == kernel_b_ || racing_.size() == 2);
}

bool Inquiry::inputs_differ() const {
  return already_differed(report, Cause::Inputs) || already_differed(report, Cause::Parameters);
}

bool Inquiry::inputs_differ_only_in_initial_values() const {
  const BufferMatching matching(a.launch, b.launch);
  for (std::size_t i = 0; i < a.launch.buffers.size(); ++i) {
    const Buffer& own = a.launch.buffers[i];
    const auto other = matching.in_b(i);
    const bool differs = other ? b.launch.buffers[*other].contents != own.contents
                               : !own.is_variable() && !is_margin(own);
    if (differs &&
        !(other && is_as_initialised(a, own) && is_as_initialised(b, b.launch.buffers[*other]))) {
      return false;
    }
  }
  return !already_differed(report, Cause::Parameters);
}

void Inquiry::lead_with(Finding finding) {
  report.add(std::move(finding));
  std::ranges::rotate(report.findings, report.findings.end() - 1);
}

void Inquiry::note(const std::string& text) {
  if (std::ranges::count(report.notes, text) == 0) {
    report.notes.push_back(text);
  }
}

}  // namespace ptxstep
