#include "base/files.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

/// Repeats `call(done)` until `size` bytes have moved or it returns 0. Returns -1 on an error.
template <typename Call>
ssize_t transfer(std::size_t size, const Call& call) {
  std::size_t done = 0;
  while (done < size) {
    const ssize_t moved = call(done);
    if (moved == 0) {
      break;
    }
    if (moved > 0) {
      done += static_cast<std::size_t>(moved);
    } else if (errno != EINTR) {
      return -1;
    }
  }
  return static_cast<ssize_t>(done);
}

std::string temporary_name_prefix() {
  return environment_variable("TMPDIR").value_or("/tmp") + "/ptxstep-";
}

}  // namespace

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

File File::open_for_reading(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    throw InputError("{}: cannot read it: {}", path.string(), last_system_error());
  }
  File file(descriptor, path);
  struct stat status{};
  if (::fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
    throw InputError("{}: it is a folder, not a file", path.string());
  }
  return file;
}

File File::open(const fs::path& path, int flags, unsigned mode) {
  const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor < 0) {
    throw SystemError("{}: cannot open it: {}", path.string(), last_system_error());
  }
  return {descriptor, path};
}

File File::anonymous() {
  std::string name = temporary_name_prefix() + "XXXXXX";
  const BlockedSignals until_it_has_no_name;
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) {
    throw SystemError("{}: cannot create a temporary file: {}", name, last_system_error());
  }
  ::unlink(name.c_str());
  return {descriptor, name};
}

std::uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    throw SystemError("{}: cannot tell its size: {}", path_.string(), last_system_error());
  }
  return static_cast<std::uint64_t>(status.st_size);
}

void File::read_at(std::uint64_t offset, MutableByteSpan out) const {
  const ssize_t got = transfer(out.size(), [&](std::size_t done) {
    return ::pread(descriptor_, &out[done], out.size() - done, static_cast<off_t>(offset + done));
  });
  if (got < 0) {
    throw SystemError("{}: cannot read it: {}", path_.string(), last_system_error());
  }
  if (std::cmp_less(got, out.size())) {
    throw InputError("{}: the file ends before byte {}", path_.string(), offset + out.size());
  }
}

std::size_t File::read(MutableByteSpan out) const {
  const ssize_t got = transfer(out.size(), [&](std::size_t done) {
    return ::read(descriptor_, &out[done], out.size() - done);
  });
  if (got < 0) {
    throw SystemError("{}: cannot read it: {}", path_.string(), last_system_error());
  }
  return static_cast<std::size_t>(got);
}

std::string File::text_from(std::uint64_t offset) const {
  std::string text(std::max(size(), offset) - offset, '\0');
  read_at(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void File::write_at(std::uint64_t offset, ByteSpan bytes) const {
  const ssize_t put = transfer(bytes.size(), [&](std::size_t done) {
    return ::pwrite(descriptor_, &bytes[done], bytes.size() - done,
                    static_cast<off_t>(offset + done));
  });
  if (std::cmp_not_equal(put, bytes.size())) {
    throw SystemError("{}: cannot write it: {}", path_.string(), last_system_error());
  }
}

void File::write(ByteSpan bytes) const {
  const ssize_t put = transfer(bytes.size(), [&](std::size_t done) {
    return ::write(descriptor_, &bytes[done], bytes.size() - done);
  });
  if (std::cmp_not_equal(put, bytes.size())) {
    throw SystemError("{}: cannot write it: {}", path_.string(), last_system_error());
  }
}

std::string read_file(const fs::path& path, std::uint64_t limit) {
  const File file = File::open_for_reading(path);
  std::string contents;
  // Pipes and /proc report no size, so read until the end comes.
  std::uint64_t step = file.size() + 1;
  while (contents.size() + step - 1 <= limit) {
    const std::size_t start = contents.size();
    contents.resize(start + step);
    const std::size_t got = file.read(std::as_writable_bytes(std::span(contents)).subspan(start));
    contents.resize(start + got);
    if (got < step) {
      return contents;
    }
    step = 64 * kib;
  }
  throw InputError("{}: it is larger than the limit of {}", path.string(), format_size(limit));
}

fs::path partial_name_for(const fs::path& path) {
  return fmt::format("{}.{}.partial", path.string(), std::random_device()());
}

void replace_file(const fs::path& path, unsigned mode, const std::function<void(File)>& write) {
  ScratchPath partial(partial_name_for(path));
  write(File::open(partial.path(), O_WRONLY | O_CREAT | O_EXCL, mode));
  if (::rename(partial.path().c_str(), path.c_str()) != 0) {
    throw SystemError("{}: cannot write it: {}", path.string(), last_system_error());
  }
  partial.keep();
}

void write_file(const fs::path& path, std::string_view contents, unsigned mode) {
  replace_file(path, mode, [&](const File& file) { file.write(bytes_of(contents)); });
}

std::string last_system_error() { return std::generic_category().message(errno); }

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

TemporaryFolder::TemporaryFolder() : TemporaryFolder(temporary_name_prefix()) {}

TemporaryFolder::TemporaryFolder(const fs::path& prefix) {
  std::string name = prefix.string() + "XXXXXX";
  const BlockedSignals until_it_is_listed;
  if (::mkdtemp(name.data()) == nullptr) {
    throw SystemError("{}: cannot create a temporary folder: {}", name, last_system_error());
  }
  folder_.emplace(name);
}

}  // namespace ptxstep
