#include "tests/stand_in/driver/pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/stand_in/driver/state.hpp"

namespace ptxstep::stand_in {
namespace {

constexpr int reserving_flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void* mapped(void* result) {
  require(result != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return result;
}

/// Puts new pages with the same contents in the place of the old.
void replace_pages(void* place, std::uint64_t size, int sharing) {
  void* fresh = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED || ::mremap(std::memcpy(fresh, place, size), size, size,
                                      MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
    give_up("cannot replace the pages of registered memory: " + last_system_error());
  }
}

bool is_shared_page(void* page) {
  // Only a shared mapping can be duplicated.
  void* second = ::mremap(page, 0, host_page_size, MREMAP_MAYMOVE);
  return second != MAP_FAILED && ::munmap(second, host_page_size) == 0;
}

}  // namespace

std::shared_ptr<Pages> Pages::reserve(std::uint64_t size, std::uint64_t alignment,
                                      std::uint64_t hint) {
  if (hint != 0) {
    auto hinted = std::make_shared<Pages>(
        mapped(::mmap(std::bit_cast<void*>(hint), size, PROT_NONE, reserving_flags, -1, 0)), size);
    if (hinted->address() == hint) {
      return hinted;
    }
  }
  auto* const wide = static_cast<std::byte*>(
      mapped(::mmap(nullptr, size + alignment, PROT_NONE, reserving_flags, -1, 0)));
  const std::uint64_t skipped = -reinterpret_cast<std::uint64_t>(wide) % alignment;
  if (skipped != 0) {
    ::munmap(wide, skipped);
  }
  ::munmap(wide + skipped + size, alignment - skipped);
  return std::make_shared<Pages>(wide + skipped, size);
}

std::shared_ptr<Pages> Pages::zeros(std::uint64_t size) {
  size = align_up(size, host_page_size);
  return std::make_shared<Pages>(
      mapped(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
      size);
}

std::shared_ptr<Pages> Pages::of_file(const File& file, std::uint64_t offset, std::uint64_t size) {
  return std::make_shared<Pages>(mapped(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                               file.descriptor(), static_cast<off_t>(offset))),
                                 size);
}

std::shared_ptr<Pages> Pages::borrow(std::uint64_t address, std::uint64_t size) {
  const std::uint64_t begin = align_down(address, host_page_size);
  size = align_up(address + size, host_page_size) - begin;
  auto* const start = std::bit_cast<void*>(begin);
  if (is_shared_page(start)) {
    return std::make_shared<Pages>(start, size, Ending::Leave);
  }
  replace_pages(start, size, MAP_SHARED);
  return std::make_shared<Pages>(start, size, Ending::MakePrivate);
}

Pages::Pages(void* start, std::uint64_t size, Ending ending)
    : start_(static_cast<std::byte*>(start)), size_(size), ending_(ending) {}

Pages::~Pages() {
  if (ending_ == Ending::Unmap) {
    ::munmap(start_, size_);
  } else if (ending_ == Ending::MakePrivate && is_shared_page(start_)) {
    replace_pages(start_, size_, MAP_PRIVATE);
  }
}

void Pages::show_at(void* place) const {
  if (::mremap(start_, 0, size_, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
    give_up("registered memory was unmapped, or addresses have run out: " + last_system_error());
  }
}

void hide_pages(void* place, std::uint64_t size) {
  mapped(::mmap(place, size, PROT_NONE, reserving_flags | MAP_FIXED, -1, 0));
}

File make_memory_file(std::uint64_t size) {
  File file(::memfd_create("device memory", MFD_CLOEXEC), "device memory");
  require(::ftruncate(file.descriptor(), static_cast<off_t>(size)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  return file;
}

File duplicate_descriptor(int descriptor) {
  File file(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "device memory");
  // Only a memory file has seals to ask about.
  require(::fcntl(file.descriptor(), F_GET_SEALS) >= 0);
  return file;
}

std::uint64_t identity_of(const File& file) {
  struct stat status{};
  require(::fstat(file.descriptor(), &status) == 0);
  return status.st_ino;
}

}  // namespace ptxstep::stand_in
