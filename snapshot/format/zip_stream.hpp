#pragma once

#include <exception>

#include <minizip/ioapi.h>

#include "base/files.hpp"

namespace ptxstep {

/// Lets minizip read or write a file that is already open.
class ZipStream {
 public:
  explicit ZipStream(File file) : file_(std::move(file)), size_(file_.size()) {}
  ZipStream(const ZipStream&) = delete;
  ZipStream& operator=(const ZipStream&) = delete;

  const File& file() const { return file_; }
  zlib_filefunc64_def functions();
  /// An exception cannot pass through C, so it waits here until minizip has returned.
  void rethrow() const;

 private:
  template <typename Transfer>
  uLong advance(uLong size, const Transfer& transfer) noexcept;

  File file_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::exception_ptr error_;
};

}  // namespace ptxstep
