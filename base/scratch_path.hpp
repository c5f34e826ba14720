#pragma once

// Temporary files hold the user's memory, so they must not outlive an interrupted program.

#include <csignal>
#include <filesystem>

namespace ptxstep {

/// Blocks this thread's signals while it exists, for steps that must not be interrupted.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals();

 private:
  sigset_t before_{};
};

/// A file or a folder tree that is removed when this object is destroyed or a signal ends the
/// program. The path need not exist yet.
class ScratchPath {
 public:
  /// IfEmpty is for a folder that is not private, where others may have put files of their own.
  enum class Removal { Recursive, IfEmpty };

  explicit ScratchPath(const std::filesystem::path& path, Removal removal = Removal::Recursive);
  ScratchPath(const ScratchPath&) = delete;
  ScratchPath& operator=(const ScratchPath&) = delete;
  ~ScratchPath();

  const std::filesystem::path& path() const { return path_; }
  /// Cancels the removal.
  void keep();

  /// Installs handlers that remove every ScratchPath before a signal ends the program. Only `main`
  /// should call this: a library must leave its host's signals alone.
  static void remove_all_on_signals();

 private:
  static void end_by(int signal);
  void remove() const;

  std::filesystem::path path_;
  Removal removal_;
  bool is_kept_ = false;
};

}  // namespace ptxstep
