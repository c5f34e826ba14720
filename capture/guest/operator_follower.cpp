#include "capture/guest/operator_follower.hpp"

#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// The program's launches have ended by then, and only the kernels that follow them are left.
constexpr double longest_wait_for_fingerprints = 2;

/// With deterministic algorithms on, PyTorch fills such an operator's new memory with NaNs.
bool only_allocates(const OperatorRecord& record) {
  const std::string* name = record.name();
  return name != nullptr && (name->starts_with("aten::empty") ||
                             name->starts_with("aten::new_empty") || *name == "aten::resize_");
}

}  // namespace

void OperatorFollower::prepare(const GpuContext& context) {
  if (watch_.scans) {
    scanner_.prepare(context);
  }
  if (watch_.fingerprints) {
    fingerprinter_.prepare(context);
  }
}

void OperatorFollower::before_work(const OperatorRecord& record,
                                   const std::shared_ptr<GpuStream>& stream) {
  if (!awaits_collective() || is_call_of_collective(record)) {
    return;
  }
  if (record.is_one_launch() && record.entries().empty()) {
    forget_collectives();
    return;
  }
  const auto [read, lost] = collective_results_.take_used_by(record);
  pass_over(lost);
  for (const CollectiveResults::Result& result : read) {
    follow(std::make_shared<const OperatorWork>(OperatorWork{.record = result.record,
                                                             .stream = stream,
                                                             .has_copy = true,
                                                             .collective_call = result.call}));
  }
}

void OperatorFollower::on_operator_ended(const std::shared_ptr<OperatorRecord>& record) {
  if (!watch_.follows_operators()) {
    updates_.on_ended(record);
    return;
  }
  if (is_call_of_collective(*record) && !record->has_wrapper() && !running_.is_captured(*record)) {
    on_unseen_write();
    pass_over(collective_results_.add(*record));
    running_.take(*record);
    return;
  }
  const std::shared_ptr<const OperatorWork> work = running_.take(*record);
  // A collective's thread may be done before its call has returned.
  if (is_copy_by_a_library(*record) &&
      (running_.has_collective() || collective_results_.is_delivery(*record))) {
    return;
  }
  if (work && !only_allocates(*record)) {
    follow(work);
  } else if (watch_.scans) {
    scanner_.pass_over(*record);
  }
}

void OperatorFollower::pass_over(const CollectiveResults::Results& results) {
  for (const CollectiveResults::Result& result : results) {
    scanner_.pass_over_written(*result.record);
  }
}

void OperatorFollower::follow(const std::shared_ptr<const OperatorWork>& work) {
  const bool is_scanned = !watch_.scans || scanner_.follow(work);
  const bool is_fingerprinted =
      !watch_.fingerprints || (work->can_be_followed() && fingerprinter_.follow(*work));
  if (!is_scanned || !is_fingerprinted) {
    running_.count_missed(work->display_name());
  }
}

void OperatorFollower::on_graph_launch(const Graph& graph, std::uint64_t sequence) {
  if (watch_.follows_operators()) {
    forget_collectives();
    for (const std::string* kernel : graph.unfollowed_kernels) {
      running_.count_missed(display_name(*kernel));
      on_unseen_write();
    }
  }
  if (watch_.fingerprints) {
    fingerprinter_.on_graph_launch(graph, sequence);
  }
}

void OperatorFollower::report_births(bool can_read_memory) {
  for (Scanner::Report& report : scanner_.take_births()) {
    if (can_read_memory && !report.context->is_gone) {
      live_.exchange({{"op", "birth"}, {"birth", report.birth}}, *report.context);
    } else {
      report.birth.inputs.reset();
      link_.call({{"op", "birth"}, {"birth", report.birth}});
    }
    scanner_.release(report);
    if (report.record && !report.birth.is_in_graph) {
      updates_.on_ended(report.record);
    }
  }
}

void OperatorFollower::report(Occasion occasion) {
  if (!watch_.follows_operators()) {
    return;
  }
  if (occasion != Occasion::Exit) {
    fingerprinter_.send(occasion == Occasion::Fault);
  } else if (!poll_for(longest_wait_for_fingerprints, [&] { return fingerprinter_.send(true); })) {
    running_.count_missed("operators that were still running at the end");
  }
  report_births(occasion != Occasion::Fault);
  Json tally = scanner_.tally();
  tally["op"] = "tally";
  tally["missed"] = running_.missed();
  if (tally != last_tally_) {
    link_.tell(last_tally_ = std::move(tally));
  }
}

}  // namespace ptxstep
