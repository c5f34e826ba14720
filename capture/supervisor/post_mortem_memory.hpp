#pragma once

#include <map>
#include <set>

#include "capture/protocol/messages.hpp"
#include "capture/supervisor/allocation_table.hpp"
#include "capture/supervisor/guest_channel.hpp"
#include "capture/supervisor/program_memory.hpp"
#include "harness/gpu/worker_client.hpp"

namespace ptxstep {

/// Reads the memory of a process whose GPU has faulted or hung, while its guest waits for a reply.
/// The process can no longer use the GPU, so a worker opens what the guest exports.
class PostMortemReader {
 public:
  /// Continues without a worker if none can be started.
  PostMortemReader(GuestChannel& guest, int device, const Environment& environment);

  /// Opens the allocation now, so that it can be read even if the process is killed.
  void open(const Allocation& piece);
  /// Reads from `piece`, an allocation as the guest listed it, and numbers the pages from `offset`.
  /// Returns why it cannot be read, or an empty string.
  std::string read(const Allocation& piece, std::uint64_t offset, std::uint64_t size,
                   const PageSink& sink);

 private:
  struct Opened {
    DeviceAddress address;
    std::string problem;
  };

  Opened import(const Allocation& piece);
  std::string read_on_host(const Allocation& piece, std::uint64_t offset, std::uint64_t size,
                           const PageSink& sink);

  GuestChannel& guest_;
  std::optional<WorkerClient> worker_;
  std::string worker_problem_;
  std::map<std::uint64_t, Opened> opened_;  ///< By id.
};

/// The memory that a batch of launches began with, as far as it is available: from the backup where
/// there is one, and otherwise the current contents.
class PostMortemMemory final : public ProgramMemory {
 public:
  /// `arena` holds the backup. With no backup, all reads give the current contents.
  PostMortemMemory(PostMortemReader& reader, const AllocationTable& table,
                   std::vector<BackedUpRange> backup, Allocation arena)
      : reader_(reader), table_(table), backup_(std::move(backup)), arena_(std::move(arena)) {}

  std::string read_changed(const Allocation& allocation, bool is_first,
                           const PageSink& sink) override;

  /// Adds variables whose values are known without a backup. None is larger than a page.
  void add_known_variables(std::map<DeviceAddress, ByteSpan> values) { known_.merge(values); }
  bool is_known_from_before(DeviceAddress address, std::uint64_t size) const {
    return backup_of(address, size) != nullptr || known_.contains(address);
  }

 private:
  const BackedUpRange* backup_of(DeviceAddress address, std::uint64_t size) const;
  std::string read_pieces(const Allocation& allocation, const PageSink& sink);

  PostMortemReader& reader_;
  const AllocationTable& table_;
  std::vector<BackedUpRange> backup_;
  Allocation arena_;
  std::map<DeviceAddress, ByteSpan> known_;
};

}  // namespace ptxstep
