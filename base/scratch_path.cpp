#include "base/scratch_path.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <string_view>
#include <vector>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ptxstep {
namespace {

/// A spin lock, since a signal handler cannot take a mutex. Its holder must block its own signals.
std::atomic_flag scratch_paths_are_locked;

/// The oldest first. Never destroyed, since a signal may come while the program exits.
std::vector<const ScratchPath*>& scratch_paths() {
  static auto* const paths = new std::vector<const ScratchPath*>;
  return *paths;
}

void lock_scratch_paths() {
  while (scratch_paths_are_locked.test_and_set(std::memory_order_acquire)) {
  }
}

class ScratchPathsLock {
 public:
  ScratchPathsLock() { lock_scratch_paths(); }
  ScratchPathsLock(const ScratchPathsLock&) = delete;
  ScratchPathsLock& operator=(const ScratchPathsLock&) = delete;
  ~ScratchPathsLock() { scratch_paths_are_locked.clear(std::memory_order_release); }

 private:
  BlockedSignals blocked_;
};

/// Like std::filesystem::remove_all, which a signal handler cannot call because it allocates.
void remove_tree_at(int parent, const char* name) {
  if (::unlinkat(parent, name, 0) == 0) {
    return;
  }
  const int folder = ::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) {
    return;
  }
  // Other threads may still be adding files to the folder.
  constexpr int max_passes = 8;
  for (int pass = 0; pass < max_passes; ++pass) {
    alignas(dirent64) std::array<char, 4096> entries{};
    ::lseek(folder, 0, SEEK_SET);
    for (long size = 0;
         (size = ::syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
      for (const char* at = entries.data(); at < entries.data() + size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(at);
        if (const std::string_view child = entry->d_name; child != "." && child != "..") {
          remove_tree_at(folder, entry->d_name);
        }
        at += entry->d_reclen;
      }
    }
    if (::unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY) {
      break;
    }
  }
  ::close(folder);
}

}  // namespace

BlockedSignals::BlockedSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

BlockedSignals::~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

ScratchPath::ScratchPath(const std::filesystem::path& path, Removal removal)
    : path_(std::filesystem::absolute(path)), removal_(removal) {
  const ScratchPathsLock lock;
  scratch_paths().push_back(this);
}

ScratchPath::~ScratchPath() {
  if (!is_kept_) {
    remove();
    keep();
  }
}

void ScratchPath::keep() {
  const ScratchPathsLock lock;
  std::erase(scratch_paths(), this);
  is_kept_ = true;
}

void ScratchPath::remove() const {
  if (removal_ == Removal::IfEmpty) {
    ::rmdir(path_.c_str());
  } else {
    remove_tree_at(AT_FDCWD, path_.c_str());
  }
}

void ScratchPath::end_by(int signal) {
  // The lock is never released, so that no other thread starts another file.
  lock_scratch_paths();
  std::for_each(scratch_paths().rbegin(), scratch_paths().rend(),
                [](const ScratchPath* path) { path->remove(); });
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  // The first process of a container is immune to its own signals.
  ::_exit(128 + signal);
}

void ScratchPath::remove_all_on_signals() {
  scratch_paths();
  struct sigaction action{};
  action.sa_handler = end_by;
  sigfillset(&action.sa_mask);
  for (const int signal :
       {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ}) {
    // A signal that is ignored, as under nohup, stays ignored.
    if (struct sigaction now{};
        ::sigaction(signal, nullptr, &now) == 0 && now.sa_handler == SIG_DFL) {
      ::sigaction(signal, &action, nullptr);
    }
  }
}

}  // namespace ptxstep
