#include "capture/guest/session.hpp"

#include <csignal>

#include <unistd.h>

#include "base/parallel.hpp"
#include "capture/frameworks/job.hpp"
#include "capture/guest/incident.hpp"
#include "capture/protocol/control_folder.hpp"

namespace ptxstep {
namespace {

constexpr auto watchdog_period = std::chrono::milliseconds(50);
/// A kernel that never ends must not keep the process from ending.
constexpr double longest_wait_at_exit_seconds = 10;

/// What another process needs to find the same driver, and to number the GPUs alike.
Json gpu_environment() {
  Json variables = Json::object();
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "LD_LIBRARY_PATH"}) {
    const auto value = environment_variable(name);
    variables[name] = value ? Json(*value) : Json();
  }
  return variables;
}

}  // namespace

void report_lost(const fs::path& control_folder, std::string_view reason) noexcept {
  try {
    write_file(control_folder / fmt::format("{}{}", lost_guest_stem, ::getpid()), reason);
  } catch (const std::exception&) {
    // The supervisor has gone, and its folder with it.
    std::fprintf(stderr, "ptxstep: warning: recording has stopped, and the program goes on: %.*s\n",
                 static_cast<int>(reason.size()), reason.data());
  }
}

Session::Session(fs::path control_folder, const Subscription& subscription)
    : control_folder_(std::move(control_folder)),
      link_(control_folder_),
      knows_every_call_(subscription.is_as_new_as_driver()),
      watch_(greet(subscription)),
      live_(watch_, link_, window_, streams_, memory_, textures_, log_,
            {.on_reply = [this](const Json& reply) { obey(reply); },
             .on_left_open = [&subscription] { subscription.watch_all_calls(); }}) {}

Watch Session::greet(const Subscription& subscription) {
  Json hello{{"op", "hello"},
             {"process", ::getpid()},
             {"toolkit", subscription.toolkit()},
             {"environment", gpu_environment()}};
  set_if_present(hello, "rank", rank_in_job());
  Message reply = link_.call(hello);
  obey(reply.header);
  window_ = std::move(reply.file);
  return reply.header.value("watch", Watch{});
}

OperatorEvents Session::operator_events() {
  const auto unless_stopped = [this](const auto& work) {
    if (!has_stopped_) {
      guarded(work);
    }
  };
  return {.on_ended =
              [this](const std::shared_ptr<OperatorRecord>& record) {
                if (watch_.follows_operators() || !watch_.is_post_mortem()) {
                  on_operator_ended(record);
                }
              },
          .on_gradients_named =
              [this, unless_stopped] { unless_stopped([&] { follower_.on_gradients_named(); }); },
          .on_given_up =
              [this, unless_stopped](const std::string& reason) {
                unless_stopped([&] {
                  say_once("warning",
                           "allocations are recorded, and not tensors or operators: " + reason);
                });
              },
          .needs_constants = watch_.triggers.looks_at_values()};
}

void Session::hook_frameworks() {
  frameworks_.look_for_new_ones();
  watch_.scans =
      watch_.triggers.looks_at_values() && watch_.history == 0 && frameworks_.knows_operators();
}

void Session::on_operator_ended(const std::shared_ptr<OperatorRecord>& record) {
  const InsideGuest inside;
  if (!has_stopped_ && !is_exiting_) {
    guarded([&] { follower_.on_operator_ended(record); });
  }
}

void Session::say_once(const char* op, const std::string& text) {
  std::unique_lock lock(mutex_);
  if (said_.insert(text).second) {
    lock.unlock();
    link_.tell({{"op", op}, {"text", text}});
  }
}

void Session::add_memory(MemoryMap::Entry entry) {
  frameworks_.on_allocation(entry.allocation.address, entry.allocation.size);
  entry.allocation.first_launch = counter_.next_sequence();
  log_.add_allocation(entry.allocation.address, entry.allocation.size);
  memory_.add(std::move(entry));
}

void Session::remove_memory(DeviceAddress address, std::uint64_t size, const Bytes& pool_handle) {
  const std::optional<std::uint64_t> oldest = marks_.oldest_unfinished();
  const auto held = hold_off_reading();
  // An earlier launch may still fault or hang, and its snapshot must account for this memory.
  for (MemoryMap::Entry& entry : memory_.remove(address, size)) {
    // Not every pool says when it gives a segment back.
    process_pools().remove_segments(entry.allocation.address, entry.allocation.size);
    if (oldest) {
      entry.handle = entry.pool ? pool_handle : entry.handle;
      entry.is_freed = true;
      entry.allocation.end_launch = counter_.next_sequence();
      memory_.retire(std::move(entry), *oldest);
    }
  }
  log_.add_free(address);
}

void Session::wait_for_backups_of(DeviceAddress address) {
  if (marks_.will_back_up(address)) {
    wait_for_launches(longest_wait_before_a_free);
  }
}

void Session::obey(const Json& reply) {
  if (reply.contains("kill")) {
    ::kill(::getpid(), SIGKILL);
  }
  if (reply.contains("stop")) {
    has_stopped_ = true;
  }
}

void Session::give_up(const std::string& reason) noexcept {
  if (has_stopped_.exchange(true)) {
    return;
  }
  try {
    link_.tell({{"op", "stopped"}, {"reason", reason}});
  } catch (const std::exception&) {
    report_lost(control_folder_, reason);
  }
}

[[gnu::cold, gnu::noinline]] void Session::on_exception() noexcept {
  try {
    try {
      throw;
    } catch (const DriverError& error) {
      // One of our own calls may be the first to meet the program's fault.
      const std::optional<Finding> fault = fault_from(error.result());
      if (!fault) {
        throw;
      }
      on_fault(*fault);
    }
  } catch (const std::exception& error) {
    give_up(error.what());
  } catch (...) {
    give_up("an unknown error");
  }
}

void Session::report(const Finding& finding, const std::vector<MarkedBatch>& batches) {
  obey(report_incident({link_, window_, memory_, describer_, log_}, finding, batches));
}

void Session::on_fault(const Finding& fault) {
  // A launch that is being recorded finds the fault itself.
  poll_for(longest_wait_at_exit_seconds, [&] {
    live_.collect();
    return !live_.has_open_launches();
  });
  const std::lock_guard lock(incident_mutex_);
  if (!has_stopped_) {
    follower_.report(OperatorFollower::Occasion::Fault);
    report(fault, marks_.in_flight());
  }
}

bool Session::wait_for_launches(double seconds, const GpuContext* context) {
  marks_.before_other_work();
  const std::uint64_t end = counter_.next_sequence();
  const auto have_ended = [&] {
    return !live_.has_open_launches() && marks_.oldest_unfinished(context).value_or(end) >= end;
  };
  return poll_for(seconds, [&] {
    if (has_stopped_ || have_ended()) {
      return true;
    }
    live_.collect();
    if (const auto fault = marks_.poll()) {
      on_fault(*fault);
    }
    return has_stopped_ || have_ended();
  });
}

void Session::wait_briefly_for_launches() {
  std::unique_lock lock(mutex_);
  const double seconds = waiting_tokens_.left();
  lock.unlock();
  const GuestClock::time_point start = GuestClock::now();
  // A fault takes about this long to reach the host.
  constexpr double shortest_useful_wait = 0.05;
  if (seconds >= shortest_useful_wait) {
    wait_for_launches(std::min(seconds, 0.5));
  }
  lock.lock();
  waiting_tokens_.spend(seconds_since(start));
}

std::pair<std::unique_lock<std::recursive_mutex>, std::unique_lock<std::mutex>>
Session::hold_off_reading() {
  std::unique_lock incident(incident_mutex_);
  return {std::move(incident), live_.pause_reading()};
}

bool Session::check_attached() {
  if (!Subscription::is_attached()) {
    give_up(std::string(cupti_detached));
  }
  return !has_stopped_;
}

void Session::look_at_marks() {
  const bool has_stalled = marks_.has_stalled();
  if (marks_.has_overdue_ended()) {
    link_.tell({{"op", "resumed"}});
  }
  // If CUPTI has been detached, a stream may have been destroyed without the guest knowing.
  if (!has_stalled || !check_attached()) {
    return;
  }
  if (const auto fault = marks_.poll()) {
    on_fault(*fault);
  } else if (watch_.triggers.hang) {
    const std::lock_guard lock(incident_mutex_);
    const std::vector<MarkedBatch> overdue = marks_.take_overdue(watch_.timeout_seconds);
    if (!overdue.empty() && !has_stopped_) {
      report(hang_after(watch_.timeout_seconds), overdue);
    }
  }
}

void Session::run_watchdog() {
  is_own_driver_call() = true;
  while (true) {
    std::this_thread::sleep_for(watchdog_period);
    const std::lock_guard lock(watchdog_mutex_);
    if (has_stopped_ || is_exiting_) {
      return;
    }
    guarded([&] {
      look_at_marks();
      if (const std::lock_guard incident(incident_mutex_); !has_stopped_) {
        follower_.report(OperatorFollower::Occasion::Periodic);
      }
      if (live_.has_open_launches() && check_attached()) {
        live_.collect();
      }
    });
  }
}

bool Session::note_launch_in(GpuContext& context) {
  if (context.has_launched.load(std::memory_order_relaxed) || context.has_launched.exchange(true)) {
    return false;
  }
  if (!has_launched_.exchange(true)) {
    watchdog_ = start_in_background([this] { run_watchdog(); });
  }
  return true;
}

void Session::finish() {
  // A program may end without ever waiting for its last launches. The watchdog goes on meanwhile.
  const bool have_ended =
      has_stopped_ || !check_attached() || wait_for_launches(longest_wait_at_exit_seconds);
  is_exiting_ = true;
  // The watchdog, or another thread, may be in the middle of an incident.
  const std::lock_guard watchdog(watchdog_mutex_);
  const std::lock_guard incident(incident_mutex_);
  if (!has_stopped_) {
    follower_.report(OperatorFollower::Occasion::Exit);
    link_.tell({{"op", "exiting"},
                {"launches_have_ended", have_ended && !marks_.has_lost_launches()},
                {"has_chosen_any", counter_.has_chosen_any()}});
  }
}

}  // namespace ptxstep
