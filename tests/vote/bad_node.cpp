// Preloaded into a worker, this makes its CPU a faulty one. It needs --threads 1.
//
// BAD_NODES lists faults, as "node2=always,node3=once". A node is "rankN" under mpirun, Slurm's
// name for it under srun, and otherwise "local".
//   always  It rounds floats upwards.
//   once    It does so only in its third run.
//   dies    It is killed in its second run.
//   hangs   It stops in its second run.

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

#include <dlfcn.h>

namespace {

std::string node_name() {
  if (const char* rank = std::getenv("OMPI_COMM_WORLD_RANK")) {
    return std::string("rank") + rank;
  }
  const char* node = std::getenv("SLURMD_NODENAME");
  return node ? node : "local";
}

bool has_fault(const char* fault) {
  const char* faults = std::getenv("BAD_NODES");
  return faults != nullptr &&
         std::string(faults).find(node_name() + "=" + fault) != std::string::npos;
}

bool is_worker() {
  std::ifstream command("/proc/self/cmdline");
  for (std::string word; std::getline(command, word, '\0');) {
    if (word == "--worker") {
      return true;
    }
  }
  return false;
}

void start_run() {
  static int runs = 0;
  ++runs;
  const bool is_wrong = has_fault("always") || (has_fault("once") && runs == 3);
  std::fesetround(is_wrong ? FE_UPWARD : FE_TONEAREST);
  if (runs == 2 && (has_fault("dies") || has_fault("hangs"))) {
    std::raise(has_fault("dies") ? SIGKILL : SIGSTOP);
  }
}

}  // namespace

/// Each thread of the CPU device asks for the default rounding when it starts on a run.
extern "C" int fesetenv(const fenv_t* envp) noexcept {
  const int result = reinterpret_cast<decltype(&fesetenv)>(dlsym(RTLD_NEXT, "fesetenv"))(envp);
  if (envp == FE_DFL_ENV && is_worker()) {  // NOLINT(performance-no-int-to-ptr)
    start_run();
  }
  return result;
}
