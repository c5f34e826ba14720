#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.hpp"
#include "base/scratch_path.hpp"

namespace ptxstep {

namespace fs = std::filesystem;

/// An open file. Every failure names its path and the cause.
class File {
 public:
  File() = default;
  /// Takes over `descriptor`; `path` is for messages.
  File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// Throws InputError if it cannot be read or is a folder.
  static File open_for_reading(const fs::path& path);
  /// Opens with open(2)'s flags. Throws SystemError.
  static File open(const fs::path& path, int flags, unsigned mode = 0600);
  /// A file with no name in the temporary folder, gone when closed.
  static File anonymous();

  int descriptor() const { return descriptor_; }
  const fs::path& path() const { return path_; }
  std::uint64_t size() const;

  /// Fills `out`, or throws InputError because the file ends first.
  void read_at(std::uint64_t offset, MutableByteSpan out) const;
  /// Reads until `out` is full or the input ends, and returns the number of bytes read.
  std::size_t read(MutableByteSpan out) const;
  /// All that the file holds from `offset` on.
  std::string text_from(std::uint64_t offset) const;
  void write_at(std::uint64_t offset, ByteSpan bytes) const;
  void write(ByteSpan bytes) const;

 private:
  int descriptor_ = -1;
  fs::path path_;
};

/// Reads a whole file. Throws InputError if it is larger than `limit`.
std::string read_file(const fs::path& path, std::uint64_t limit = gib);

/// A name beside `path` for work in progress. It is random, since hosts may share the folder.
fs::path partial_name_for(const fs::path& path);

/// Replaces the file atomically, so it is never seen half written, even after a failure or an
/// interrupt. `write` gets the new, empty file.
void replace_file(const fs::path& path, unsigned mode, const std::function<void(File)>& write);
void write_file(const fs::path& path, std::string_view contents, unsigned mode = 0666);

/// The text of `errno`.
std::string last_system_error();

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

/// A private folder that is removed with its contents, even if a signal ends the program.
class TemporaryFolder {
 public:
  /// Creates the folder in $TMPDIR, or else in /tmp.
  TemporaryFolder();
  /// The folder's name is `prefix` followed by six random characters.
  explicit TemporaryFolder(const fs::path& prefix);

  const fs::path& path() const { return folder_->path(); }
  fs::path operator/(const fs::path& name) const { return path() / name; }

 private:
  std::optional<ScratchPath> folder_;
};

}  // namespace ptxstep
