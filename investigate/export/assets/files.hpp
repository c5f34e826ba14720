#pragma once

// The files that came with this program.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include <unistd.h>

using Bytes = std::vector<unsigned char>;

inline std::string own_path() {
  char path[4096];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path);
  return {path, length > 0 ? static_cast<std::size_t>(length) : 0};
}

/// A file beside the program, or else in the current folder.
class DataFile {
 public:
  explicit DataFile(const std::string& name) : name_(name) {
    const std::string program = own_path();
    file_ = std::fopen((program.substr(0, program.rfind('/') + 1) + name).c_str(), "rb");
    file_ = file_ != nullptr ? file_ : std::fopen(name.c_str(), "rb");
    if (file_ == nullptr) {
      throw std::runtime_error("cannot read " + name + ", which must be beside this program");
    }
  }
  DataFile(const DataFile&) = delete;
  ~DataFile() { std::fclose(file_); }

  void read(std::uint64_t position, void* out, std::size_t size) const {
    if (fseeko(file_, position, SEEK_SET) != 0 || std::fread(out, 1, size, file_) != size) {
      throw std::runtime_error(name_ + " is truncated");
    }
  }

  std::string text() const {
    fseeko(file_, 0, SEEK_END);
    std::string all(ftello(file_), '\0');
    read(0, all.data(), all.size());
    return all;
  }

 private:
  std::string name_;
  std::FILE* file_;
};

/// A buffer's contents. At `position`, memory.bin has a count and then that many extents, in order.
/// What no extent covers is zero.
class Contents {
 public:
  explicit Contents(std::uint64_t position) {
    std::uint64_t count = 0;
    file().read(position, &count, sizeof count);
    for (std::uint64_t i = 0; i < count; ++i) {
      file().read(position + sizeof count + i * sizeof(Extent), &extents_.emplace_back(),
                  sizeof(Extent));
    }
  }

  Bytes read(std::uint64_t offset, std::size_t size) const {
    Bytes bytes(size);
    for (const Extent& extent : extents_) {
      const std::uint64_t begin = std::max(offset, extent.offset);
      const std::uint64_t end = std::min(offset + size, extent.offset + extent.size);
      if (begin < end) {
        file().read(extent.position + begin - extent.offset, &bytes[begin - offset], end - begin);
      }
    }
    return bytes;
  }

 private:
  struct Extent {
    std::uint64_t offset;  ///< In the buffer.
    std::uint64_t size;
    std::uint64_t position;  ///< In memory.bin.
  };

  static const DataFile& file() {
    static const DataFile memory("memory.bin");
    return memory;
  }

  std::vector<Extent> extents_;
};
