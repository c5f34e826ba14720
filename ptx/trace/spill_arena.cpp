#include "ptx/trace/spill_arena.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::uint64_t arena_mapping_size = 32 * mib;

std::uint64_t page_faults_so_far() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return static_cast<std::uint64_t>(usage.ru_minflt + usage.ru_majflt);
}

}  // namespace

void* SpillArena::do_allocate(std::size_t size, std::size_t alignment) {
  if (mappings_.empty()) {
    add_mapping(arena_mapping_size);
  }
  used_of_last_ = align_up(used_of_last_, alignment);
  if (used_of_last_ + size > mappings_.back().size()) {
    add_mapping(align_up(size, arena_mapping_size));
  }
  used_of_last_ += size;
  return mappings_.back().data() + (used_of_last_ - size);
}

void SpillArena::add_mapping(std::uint64_t size) {
  const auto offset = static_cast<off_t>(file_size_);
  if (!mappings_.empty()) {
    if (!file_) {
      file_ = File::anonymous();
    }
    // Allocate the blocks now: with a sparse file, a full disk would raise SIGBUS later.
    errno = ::posix_fallocate(file_->descriptor(), offset, static_cast<off_t>(size));
    if (errno != 0) {
      throw SystemError("{}: no room for the trace: {}; TMPDIR chooses another folder",
                        file_->path().string(), last_system_error());
    }
    file_size_ += size;
  }
  void* const place = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             file_ ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                             file_ ? file_->descriptor() : -1, offset);
  if (place == MAP_FAILED) {
    throw SystemError("no memory for the trace: {}", last_system_error());
  }
  // Reading ahead would make each fault bring in megabytes.
  ::madvise(place, size, MADV_RANDOM);
  mappings_.emplace_back(static_cast<std::byte*>(place), size);
  used_of_last_ = 0;
}

/// Page faults bound the growth of resident memory, since each brings in at most 64 KiB.
void SpillArena::evict_if_grown() {
  constexpr std::uint64_t max_faults = 1024;
  if (page_faults_so_far() - faults_at_eviction_ > max_faults) {
    evict();
  }
}

void SpillArena::evict() {
  faults_at_eviction_ = page_faults_so_far();
  for (std::size_t i = 1; i < mappings_.size(); ++i) {
    ::madvise(mappings_[i].data(), mappings_[i].size(), MADV_DONTNEED);
  }
}

void SpillArena::release() {
  for (const MutableByteSpan& mapping : mappings_) {
    ::munmap(mapping.data(), mapping.size());
  }
  mappings_.clear();
  file_.reset();
  file_size_ = 0;
}

}  // namespace ptxstep::ptx
