#include "capture/supervisor/guest_session.hpp"

#include <thread>

#include <sys/socket.h>

#include "base/text.hpp"
#include "capture/frameworks/common/collectives.hpp"
#include "capture/supervisor/live_memory.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

GuestSession::GuestSession(File socket, const fs::path& control_folder,
                           const CaptureSettings& settings, CaptureLog& log)
    : settings_(settings),
      log_(log),
      filter_(settings.kernel_pattern),
      guest_(std::move(socket)),
      code_(control_folder) {}

void GuestSession::hang_up() const { ::shutdown(guest_.channel().descriptor(), SHUT_RDWR); }

void GuestSession::on_hello(const Message& message) {
  process_.id = message.header.at("process");
  process_.toolkit = message.header.at("toolkit");
  get_if_present(message.header, "rank", process_.rank);
  for (const auto& [name, value] : message.header.at("environment").items()) {
    process_.environment[name] =
        value.is_null() ? std::nullopt : std::optional(value.get<std::string>());
  }
  guest_.send({{"watch", settings_.watch}}, guest_.window_file().descriptor());
}

void GuestSession::on_kernel(const Message& message) {
  const std::string name = message.header.at("name");
  has_launched_ = true;
  log_.update([&](CaptureResult& result) { result.kernels.insert(name); });
  guest_.send({{"matches", filter_.matches(name)}});
}

Recorder& GuestSession::recorder_for(const Json& message) {
  const int device = message.at("device");
  return recorders_
      .try_emplace(
          device, [this, device]() -> SnapshotWriter& { return snapshots_.writer(device); }, table_,
          device, settings_, [this](const std::string& text) { log_.warn(text); })
      .first->second;
}

void GuestSession::on_before(const Message& message) {
  const Json& header = message.header;
  table_.apply(header.at("allocations").get<std::vector<Allocation>>());
  const int device = header.at("device");
  snapshots_.add_device(device, header.at("gpu").get<DeviceInfo>());
  auto description = header.at("launch").get<LaunchDescription>();
  RecordedLaunch recorded{.outcome = Outcome{.findings = description.findings},
                          .provenance = description.provenance};
  try {
    recorded.launch = code_.launch_of(description);
  } catch (const UnsupportedError& error) {
    snapshots_.note_omission(fmt::format("launches of {} were not recorded: {}",
                                         display_name(description.kernel), error.what()));
    guest_.send(Json::object());
    return;
  }
  const std::uint64_t stream = header.at("stream");
  if (first_streams_.try_emplace(device, stream).first->second != stream) {
    snapshots_.add_remark(
        "the program launched on several streams, which capture ran one at a time; a race between "
        "them may show only under replay --check");
  }
  const std::vector<Allocation>& variables = code_.variables_of(description);
  LiveMemory memory(guest_, variables);
  const std::uint64_t id = header.at("id");
  auto pools = header.at("pools").get<std::vector<PoolRange>>();
  const bool is_shared = recorder_for(header).before_launch(id, memory, std::move(recorded),
                                                            variables, {pools, description});
  running_[id] = {std::move(description), std::move(pools), is_shared};
  guest_.send({{"is_recorded", true},
               {"may_wait", is_shared || recorder_for(header).reaches_host_memory(id)}});
}

void GuestSession::leave_waiting(const std::string& what, const std::string& reason) {
  still_waiting_ = fmt::format("{} has run for over {} s, and is left to run: {}", what,
                               settings_.watch.timeout_seconds, reason);
  tell_user(still_waiting_);
  guest_.send({{"keep_waiting", true}});
}

void GuestSession::on_after(const Message& message) {
  const Json& header = message.header;
  table_.apply(header.at("allocations").get<std::vector<Allocation>>());
  const std::uint64_t id = header.at("id");
  const auto& [description, pools, is_shared] = running_.at(id);
  const std::string what = "a launch of " + display_name(description.kernel);
  Recorder::Ending ending{.has_run = header.at("has_run"), .gap = header.value("gap", "")};
  get_if_present(header, "fault", ending.fault);
  if (ending.fault && ending.fault->kind == FindingKind::Hang && settings_.watch.triggers.hang &&
      (is_shared || is_collective(description.kernel))) {
    leave_waiting(what, is_shared ? shared_memory_reason : "it may be waiting for another rank");
    return;
  }
  still_waiting_.clear();
  const bool is_in_doubt = ending.fault && ending.fault->kind != FindingKind::Hang &&
                           (!ending.gap.empty() || running_.size() > 1);
  if (ending.fault) {
    // After a fault the launch's output is lost anyway.
    ending.gap.clear();
  }
  if (is_in_doubt) {
    ending.fault->message =
        "this launch, or other work that ran beside it: " + ending.fault->message;
  }
  LiveMemory memory(guest_, code_.variables_of(description));
  const std::optional<Finding> trigger =
      recorder_for(header).after_launch(id, memory, ending, {pools, description});
  if (trigger) {
    Failure failure{*trigger, snapshots_.writer(header.at("device")).folder()};
    if (description.choice) {
      failure.launches = {*description.choice, *description.choice};
    }
    if (is_in_doubt) {
      failure.suspects = {{description.kernel, description.provenance.sequence.value_or(0),
                           description.provenance.call_site}};
    }
    report_failure(failure);
  }
  running_.erase(id);
  guest_.send(trigger ? Json{{"wants_log", true}} : Json::object());
}

void GuestSession::on_operator(const Message& message) {
  const auto step = code_.complete(message.header.at("operator").get<Operator>());
  for (auto& [device, recorder] : recorders_) {
    recorder.update_operator(step);
  }
  birthplaces_.update_operator(*step);
}

void GuestSession::on_fingerprints(const Message& message) {
  const int device = message.header.at("device");
  snapshots_.add_device(device, message.header.at("gpu").get<DeviceInfo>());
  SnapshotWriter& writer = snapshots_.writer(device);
  std::vector<std::uint32_t>& numbers = fingerprinted_numbers_[message.header.at("context")];
  for (const Json& each : message.header.at("operators")) {
    FingerprintedOperator step{*code_.complete(each.get<Operator>()), each.at("kernels")};
    step.op.id = numbers.emplace_back(fingerprinted_counts_[device]++);
    writer.add_fingerprinted(step);
  }
  std::vector<Fingerprint> batch(message.payload.size() / sizeof(Fingerprint));
  std::ranges::copy(message.payload, std::as_writable_bytes(std::span(batch)).begin());
  for (Fingerprint& each : batch) {
    each.op = numbers.at(each.op);
  }
  writer.add_fingerprints(batch);
}

void GuestSession::report_missed() {
  const IgnoreFilter ignored(settings_.ignore_patterns);
  std::vector<std::string> names;
  for (const auto& [name, count] : std::exchange(missed_, {})) {
    if (!ignored.matches({.name = name})) {
      names.push_back(fmt::format("{} ({})", name, counted(count, "time")));
    }
  }
  if (!names.empty()) {
    snapshots_.note_omission("nothing looked at what these wrote: " + join_at_most(names, ", ", 6));
  }
}

void GuestSession::on_birth(const Message& message) {
  table_.apply(message.header.value("allocations", std::vector<Allocation>()));
  birthplaces_.add(message.header.at("birth").get<Birth>(), table_, guest_);
  guest_.send(Json::object());
}

void GuestSession::report_failure(const Failure& failure) {
  log_.update([&](CaptureResult& result) {
    failure_ = failure_.value_or(result.failures.size());
    result.failures.resize(std::max(result.failures.size(), *failure_ + 1));
    result.failures[*failure_] = failure;
  });
}

Json GuestSession::final_reply(const Finding& finding) const {
  const bool ends_process = finding.kind == FindingKind::Hang && settings_.watch.triggers.hang;
  return {{ends_process ? "kill" : "stop", true}};
}

void GuestSession::on_log(const Message& message) {
  recorder_for(message.header).write_history(message.header.at("lines"));
  if (!running_.empty()) {
    snapshots_.note_omission("other launches were still running, and were not recorded");
  }
  recorders_.clear();
  snapshots_.finish();
  has_concluded_ = true;
  guest_.send(final_reply(log_.result().failures.at(failure_.value()).finding));
}

void GuestSession::on_incident(const Message& message) {
  PostMortem incident(message.header, settings_, process_, code_, snapshots_);
  const bool is_hang = final_reply(incident.finding()).contains("kill");
  if (const std::string reason = is_hang ? incident.reason_to_wait() : ""; !reason.empty()) {
    leave_waiting(incident.describe_launches(), reason);
    return;
  }
  // Report before saving, so that ranks are listed in the order of their faults.
  if (!is_hang) {
    report_failure({incident.finding()});
  }
  try {
    if (incident.save(guest_) && is_hang) {
      leave_waiting(incident.describe_launches(), shared_memory_reason);
      return;
    }
  } catch (const Error& error) {
    // Without its memory, the launch may still be waiting for another process, so do not kill it.
    guest_.channel().send(is_hang && incident.has_any_shared_memory()
                              ? Json{{"stop", true}}
                              : final_reply(incident.finding()));
    report_failure(incident.give_up());
    throw SystemError("{} went wrong ({}), and could not be saved: {}",
                      incident.describe_launches(), incident.finding().message, error.what());
  }
  report_failure({incident.finding()});
  guest_.channel().send(final_reply(incident.finding()));

  std::optional<Culprit> culprit;
  for (int attempt = 1; !culprit; ++attempt) {
    try {
      culprit = incident.confirm();
    } catch (const Error& error) {
      if (attempt == 2) {
        culprit = incident.without_confirming(error.what());
      } else {
        // The process may be holding the GPU memory that the rerun needs.
        is_busy_ = false;
        guest_.channel().wait_for_hang_up();
        is_busy_ = true;
        std::this_thread::sleep_for(std::chrono::seconds(1));
      }
    }
  }
  report_missed();
  report_failure(incident.conclude(*culprit));
  birthplaces_.conclude(false);
  recorders_.clear();
  snapshots_.finish();
  has_concluded_ = true;
}

void GuestSession::handle(const Message& message) {
  using Handler = void (GuestSession::*)(const Message&);
  static const std::map<std::string, Handler> handlers{
      {"hello", &GuestSession::on_hello},
      {"kernel", &GuestSession::on_kernel},
      {"before", &GuestSession::on_before},
      {"after", &GuestSession::on_after},
      {"log", &GuestSession::on_log},
      {"incident", &GuestSession::on_incident},
      {"operator", &GuestSession::on_operator},
      {"birth", &GuestSession::on_birth},
      {"fingerprints", &GuestSession::on_fingerprints}};
  const Json& header = message.header;
  const std::string op = header.at("op");
  if (const auto handler = handlers.find(op); handler != handlers.end()) {
    (this->*handler->second)(message);
  } else if (op == "image") {
    code_.add_image(message);
  } else if (op == "module") {
    guest_.send(code_.add_module(header));
  } else if (op == "variables") {
    code_.add_variables(header);
  } else if (op == "function") {
    code_.add_function(header);
  } else if (op == "omission") {
    snapshots_.note_omission(header.at("text"));
  } else if (op == "remark") {
    snapshots_.add_remark(header.at("text"));
  } else if (op == "warning") {
    const std::string text = header.at("text");
    snapshots_.add_remark(text);
    // Every rank of a job has the same to say.
    if (log_.claim(text)) {
      tell_user("warning: " + text);
    }
  } else if (op == "tally") {
    birthplaces_.set_tally(header);
    header.at("missed").get_to(missed_);
  } else if (op == "resumed") {
    still_waiting_.clear();
  } else if (op == "exiting") {
    has_exited_cleanly_ = header.at("launches_have_ended");
    has_chosen_none_ = !header.at("has_chosen_any").get<bool>();
  } else {
    stop_recording(header.at("reason").get<std::string>());
  }
}

void GuestSession::stop_recording(std::string_view reason) {
  recorders_.clear();
  birthplaces_.conclude(false);
  snapshots_.abandon();
  if (!std::exchange(has_concluded_, true)) {
    log_.warn(fmt::format("recording has stopped, and the program goes on: {}", reason));
  }
}

void GuestSession::serve() {
  try {
    while (!has_concluded_) {
      is_busy_ = false;
      const std::optional<Message> message = guest_.channel().receive();
      is_busy_ = true;
      if (!message) {
        break;
      }
      handle(*message);
    }
    if (has_exited_cleanly_) {
      conclude({});
    }
  } catch (const GuestGoneError&) {
    // The snapshot may end in part of a launch.
    recorders_.clear();
    snapshots_.abandon();
    has_exited_cleanly_ = false;
  } catch (const std::exception& error) {
    stop_recording(error.what());
  }
  hang_up();
  is_busy_ = false;
}

void GuestSession::conclude(const std::optional<std::string>& loss) {
  if (has_concluded_) {
    return;
  }
  if (loss) {
    stop_recording(*loss);
    return;
  }
  if (!still_waiting_.empty() && !has_exited_cleanly_) {
    log_.warn(still_waiting_ + "; it was not seen to end");
  }
  if (has_launched_ && !has_chosen_none_) {
    log_.update([](CaptureResult& result) { result.has_watched_launches = true; });
  }
  if (settings_.watch.triggers.any() && has_launched_ && !has_exited_cleanly_) {
    log_.update([](CaptureResult& result) { ++result.unchecked_processes; });
  }
  recorders_.clear();
  try {
    birthplaces_.conclude(true);
    report_missed();
    if (running_.empty()) {
      snapshots_.finish();
    }
  } catch (const Error& error) {
    log_.warn(error.what());
  }
  snapshots_.abandon();
  has_concluded_ = true;
}

}  // namespace ptxstep
