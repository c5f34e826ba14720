#include "snapshot/format/file_part.hpp"

#include <fcntl.h>

namespace ptxstep {

FilePart::FilePart(const File& file, std::uint64_t start, std::uint64_t size, const fs::path& path)
    : file_(::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), path), start_(start), size_(size) {
  if (file_.descriptor() < 0) {
    throw SystemError("{}: cannot read it: {}", path.string(), last_system_error());
  }
}

void FilePart::read_at(std::uint64_t offset, MutableByteSpan out) const {
  if (size_ && !fits_within(offset, out.size(), *size_)) {
    throw InputError("{}: the file ends before byte {}", path().string(), offset + out.size());
  }
  file_.read_at(start_ + offset, out);
}

Bytes FilePart::read(std::uint64_t offset, std::size_t size) const {
  Bytes bytes(size);
  read_at(offset, bytes);
  return bytes;
}

}  // namespace ptxstep
