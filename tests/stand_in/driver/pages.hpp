#pragma once

// The host memory behind all that a kernel can reach. It is all mapped as shared, which lets the
// same pages appear at a second address, and in a second process.

#include <memory>

#include "base/bytes.hpp"
#include "base/files.hpp"

namespace ptxstep::stand_in {

constexpr std::uint64_t host_page_size = 4 * kib;
constexpr std::uint64_t device_page_size = 2 * mib;

/// A stretch of the process's addresses, given back when this goes.
class Pages {
 public:
  /// Addresses that crash whoever uses them. They are at `hint` if that is free.
  static std::shared_ptr<Pages> reserve(std::uint64_t size, std::uint64_t alignment,
                                        std::uint64_t hint = 0);
  static std::shared_ptr<Pages> zeros(std::uint64_t size);
  static std::shared_ptr<Pages> of_file(const File& file, std::uint64_t offset, std::uint64_t size);
  /// The program's own pages. Private ones are replaced by shared ones until this goes, so no
  /// other thread may write to them at either moment.
  static std::shared_ptr<Pages> borrow(std::uint64_t address, std::uint64_t size);

  enum class Ending { Unmap, MakePrivate, Leave };
  Pages(void* start, std::uint64_t size, Ending ending = Ending::Unmap);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return start_; }
  std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(start_); }
  std::uint64_t size() const { return size_; }

  /// Makes these pages appear at `place` too, over whatever was there.
  void show_at(void* place) const;

 private:
  std::byte* start_;
  std::uint64_t size_;
  Ending ending_;
};

/// Makes reserved addresses crash again, after `show_at`.
void hide_pages(void* place, std::uint64_t size);

File make_memory_file(std::uint64_t size);
File duplicate_descriptor(int descriptor);
/// Tells a memory file from every other.
std::uint64_t identity_of(const File& file);

}  // namespace ptxstep::stand_in
