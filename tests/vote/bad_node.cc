// Preloaded into a worker, this makes its CPU a faulty one, by rounding floats upwards.
//
// BAD_NODES lists faults, as "node2=always,node3=once". A node is Slurm's name for it, "rankN" under
// mpirun, or else "local". The CPU device maps each buffer anew for each run, so the mappings of the
// output's size count the runs.

#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <string>

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

bool has_fault(const char* fault) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  const char* node = std::getenv("SLURMD_NODENAME");
  const std::string name = rank ? std::string("rank") + rank : node ? node : "local";
  const char* faults = std::getenv("BAD_NODES");
  return faults && std::string(faults).find(name + "=" + fault) != std::string::npos;
}

bool is_worker() {
  char words[4096] = {};
  FILE* file = std::fopen("/proc/self/cmdline", "r");
  const std::string line(words, std::fread(words, 1, sizeof(words), file));
  std::fclose(file);
  return line.find("--worker") != std::string::npos;
}

}  // namespace

extern "C" void* mmap(void* at, size_t size, int protection, int flags, int file, off_t offset) {
  constexpr size_t output_bytes = 12'000;
  static int runs = 0;
  if ((flags & MAP_NORESERVE) != 0 && size / 1000 == output_bytes / 1000 && is_worker()) {
    ++runs;
    std::fesetround(has_fault("always") || (has_fault("once") && runs == 3) ? FE_UPWARD
                                                                            : FE_TONEAREST);
    if (runs == 2 && (has_fault("dies") || has_fault("hangs"))) {
      std::raise(has_fault("dies") ? SIGKILL : SIGSTOP);
    }
  }
  return reinterpret_cast<void*>(syscall(SYS_mmap, at, size, protection, flags, file, offset));
}
