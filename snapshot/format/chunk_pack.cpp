#include "snapshot/format/chunk_pack.hpp"

#include <mutex>

#include <fcntl.h>
#include <zstd.h>

#include "base/parallel.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

constexpr std::size_t gathered_write_size = 8 * mib;

/// The size of `bytes` compressed into `out`, or 0 if that saves less than an eighth.
std::size_t compress_into(Bytes& out, ByteSpan bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  out.resize(ZSTD_compressBound(bytes.size()));
  const std::size_t size =
      ZSTD_compressCCtx(context.get(), out.data(), out.size(), bytes.data(), bytes.size(), 1);
  return ZSTD_isError(size) != 0 || size >= bytes.size() - bytes.size() / 8 ? 0 : size;
}

/// Most tensors barely compress, and finding that out from a sample is many times quicker.
bool looks_compressible(ByteSpan bytes, Bytes& scratch) {
  constexpr std::size_t sample = kib;
  return bytes.size() <= 8 * sample || compress_into(scratch, bytes.first(sample)) != 0 ||
         compress_into(scratch, bytes.last(sample)) != 0;
}

}  // namespace

std::shared_ptr<ChunkPack> ChunkPack::create(const fs::path& folder) {
  File index = File::open(folder / index_file_name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  // A snapshot's writer has already created the pack file, to lock it.
  File pack = File::open(folder / pack_file_name, O_RDWR | O_CREAT | O_NOFOLLOW);
  return std::make_shared<ChunkPack>(FilePart(std::move(pack)), FilePart(std::move(index)));
}

std::shared_ptr<ChunkPack> ChunkPack::open(FilePart pack, FilePart index) {
  auto chunks = std::make_shared<ChunkPack>(std::move(pack), std::move(index));
  const std::uint64_t count = chunks->index_size() / sizeof(Entry);
  const std::uint64_t pack_size = chunks->pack_size();
  std::vector<Entry> batch;
  for (std::uint64_t done = 0; done < count;) {
    batch.resize(std::min<std::uint64_t>(count - done, 32 * kib));
    chunks->index_.read_at(done * sizeof(Entry), std::as_writable_bytes(std::span(batch)));
    for (const Entry& entry : batch) {
      if (entry.size > page_size || entry.stored_size == 0 || entry.stored_size > entry.size ||
          !fits_within(entry.offset, entry.stored_size, pack_size)) {
        throw CorruptSnapshotError(chunks->index_.path().string(),
                                   fmt::format("entry {} lies outside {} or has an impossible size",
                                               done, pack_file_name));
      }
      chunks->entries_.emplace(entry.id, entry);
      ++done;
    }
  }
  return chunks;
}

bool ChunkPack::contains(const Digest& id) const {
  const std::shared_lock lock(mutex_);
  return entries_.contains(id);
}

void ChunkPack::read(const Digest& id, MutableByteSpan out) const {
  std::shared_lock lock(mutex_);
  if (!uncommitted_.empty()) {
    lock.unlock();
    {
      const std::unique_lock alone(mutex_);
      flush();
    }
    lock.lock();
  }
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.size != out.size()) {
    throw CorruptSnapshotError(
        index_.path().string(),
        fmt::format("it lists no chunk {} of {} bytes", to_string(id), out.size()));
  }
  read_entry(found->second, out);
}

void ChunkPack::read_entry(const Entry& entry, MutableByteSpan out) const {
  std::size_t size = entry.size;
  if (entry.stored_size == entry.size) {
    pack_.read_at(entry.offset, out);
  } else {
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(
        ZSTD_createDCtx(), ZSTD_freeDCtx);
    static thread_local Bytes room(page_size);
    const MutableByteSpan stored = std::span(room).first(entry.stored_size);
    pack_.read_at(entry.offset, stored);
    size = ZSTD_decompressDCtx(context.get(), out.data(), out.size(), stored.data(), stored.size());
  }
  if (size != entry.size || digest_of(out) != entry.id) {
    throw CorruptSnapshotError(
        pack_.path().string(),
        fmt::format("the chunk at byte {} does not match its checksum", entry.offset));
  }
}

void ChunkPack::verify() const {
  const std::shared_lock lock(mutex_);
  Progress progress("verifying", entries_.size());
  Bytes bytes;
  for (const auto& [id, entry] : entries_) {
    bytes.resize(entry.size);
    read_entry(entry, bytes);
    progress.advance();
  }
}

void ChunkPack::add(const Digest& id, ByteSpan bytes) {
  if (contains(id)) {
    return;
  }
  static thread_local Bytes compressed;
  const std::size_t size =
      looks_compressible(bytes, compressed) ? compress_into(compressed, bytes) : 0;
  const ByteSpan stored = size == 0 ? bytes : ByteSpan(compressed).first(size);

  const std::unique_lock lock(mutex_);
  if (entries_.contains(id)) {
    return;
  }
  if (end_ + stored.size() > budget_) {
    throw SystemError("the snapshot has reached its budget of {}; --budget sets another",
                      format_size(budget_));
  }
  const Entry entry{id, end_, static_cast<std::uint32_t>(stored.size()),
                    static_cast<std::uint32_t>(bytes.size())};
  end_ += stored.size();
  gathered_.insert(gathered_.end(), stored.begin(), stored.end());
  entries_.emplace(id, entry);
  uncommitted_.push_back(entry);
  if (gathered_.size() >= gathered_write_size) {
    await_write();
    std::swap(gathered_, being_written_);
    gathered_.clear();
    write_ = start_in_background([this, offset = end_ - being_written_.size()] {
      pack_.file().write_at(offset, being_written_);
    });
  }
}

std::optional<Digest> ChunkPack::node_of_leaf(const Digest& leaf) const {
  const std::shared_lock lock(mutex_);
  const auto found = nodes_of_leaves_.find(leaf);
  return found == nodes_of_leaves_.end() ? std::nullopt : std::optional(found->second);
}

void ChunkPack::set_node_of_leaf(const Digest& leaf, const Digest& node) {
  const std::unique_lock lock(mutex_);
  nodes_of_leaves_.emplace(leaf, node);
}

void ChunkPack::await_write() const {
  if (write_.valid()) {
    write_.get();
  }
}

void ChunkPack::flush() const {
  await_write();
  pack_.file().write_at(end_ - gathered_.size(), gathered_);
  gathered_.clear();
}

void ChunkPack::commit() {
  const std::unique_lock lock(mutex_);
  flush();
  index_.file().write(std::as_bytes(std::span(uncommitted_)));
  uncommitted_.clear();
}

}  // namespace ptxstep
