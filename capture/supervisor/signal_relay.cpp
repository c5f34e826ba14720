#include "capture/supervisor/signal_relay.hpp"

#include <atomic>
#include <cerrno>

namespace ptxstep {
namespace {

constexpr pid_t not_started = 0;
constexpr pid_t has_ended = -1;

std::atomic<pid_t> relay_target = not_started;
std::atomic<int> early_signal = 0;

void relay_signal(int signal, siginfo_t* info, void* /*context*/) {
  const pid_t program = relay_target;
  // SIGPIPE and SIGXFSZ come from this process's own writes, which then fail with an error.
  if (program == has_ended || signal == SIGPIPE || signal == SIGXFSZ) {
    return;
  }
  // The program has already received a terminal's Ctrl-C, and any signal it sent to its own group.
  const bool has_reached_it =
      info->si_code == SI_KERNEL ? signal == SIGINT || signal == SIGQUIT : info->si_pid == program;
  if (program == not_started) {
    early_signal = signal;
  } else if (!has_reached_it) {
    const int saved_errno = errno;
    ::kill(program, signal);
    errno = saved_errno;
  }
}

}  // namespace

SignalRelay::SignalRelay() {
  relay_target = not_started;
  std::vector signals{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                      SIGALRM, SIGXCPU, SIGURG,  SIGPWR,  SIGPIPE, SIGXFSZ};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
    signals.push_back(signal);
  }
  struct sigaction relaying{};
  relaying.sa_flags = SA_SIGINFO | SA_RESTART;
  relaying.sa_sigaction = relay_signal;
  for (const int signal : signals) {
    struct sigaction before{};
    if (::sigaction(signal, nullptr, &before) == 0 && before.sa_handler != SIG_IGN) {
      previous_.emplace_back(signal, before);
      ::sigaction(signal, &relaying, nullptr);
    }
  }
}

SignalRelay::~SignalRelay() {
  for (const auto& [signal, before] : previous_) {
    // Keep catching these two, so that a failed write of the summary cannot lose the exit status.
    if (signal != SIGPIPE && signal != SIGXFSZ) {
      ::sigaction(signal, &before, nullptr);
    }
  }
}

void SignalRelay::relay_to(pid_t program) {
  relay_target = program;
  if (const int signal = early_signal.exchange(0); signal != 0) {
    ::kill(program, signal);
  }
}

void SignalRelay::stop_relaying() const {
  relay_target = has_ended;
  for (const auto& [signal, before] : previous_) {
    if (signal == SIGINT || signal == SIGQUIT) {
      ::sigaction(signal, &before, nullptr);
    }
  }
}

}  // namespace ptxstep
