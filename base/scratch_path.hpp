#pragma once

// Work in progress holds the user's memory, so it must not outlive a program that is interrupted.

#include <csignal>
#include <filesystem>

namespace ptxstep {

/// Puts off this thread's signals, for steps that must not be parted.
class BlockedSignals {
 public:
  BlockedSignals();
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals();

 private:
  sigset_t before_{};
};

/// A file, or a folder with all it holds, that is removed when this goes or a signal ends the
/// program. It need not exist yet.
class ScratchPath {
 public:
  /// What else may have come to lie in a folder that is not private is not ours to remove.
  enum class Removal { Recursive, IfEmpty };

  explicit ScratchPath(const std::filesystem::path& path, Removal removal = Removal::Recursive);
  ScratchPath(const ScratchPath&) = delete;
  ScratchPath& operator=(const ScratchPath&) = delete;
  ~ScratchPath();

  const std::filesystem::path& path() const { return path_; }
  /// It is a result now, and stays.
  void keep();

  /// Has each signal that would end the program remove every such path first. This is for `main`:
  /// a library leaves its host's signals alone.
  static void remove_all_on_signals();

 private:
  static void end_by(int signal);
  void remove() const;

  std::filesystem::path path_;
  Removal removal_;
  bool is_kept_ = false;
};

}  // namespace ptxstep
