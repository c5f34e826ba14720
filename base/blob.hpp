#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/bytes.hpp"
#include "base/digest.hpp"

namespace ptxstep {

constexpr std::uint64_t page_size = 64 * kib;
constexpr std::uint64_t pages_in_a_leaf = 256;

/// Where chunks are kept, by the hash of their bytes. Reading is safe from many threads.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;
  /// Fills `out` with the chunk, which has that size. Throws InputError if it is damaged.
  virtual void read(const Digest& id, MutableByteSpan out) const = 0;
};

/// Immutable bytes that need not fit in memory: the contents of a buffer at one moment. They are
/// held as pages named by hash, so copying and comparing are cheap and zeros are free.
class Blob {
 public:
  struct Page {
    std::uint64_t index = 0;
    Digest id;  ///< Null for a page of zeros.
    std::shared_ptr<const ChunkSource> source;
  };

  /// The nonzero pages, at least one, in an aligned run of `pages_in_a_leaf` pages. Blobs share the
  /// leaves that they have in common, so a change costs only the leaves that it touches.
  struct Leaf {
    /// The pages in `held` are in rising order.
    explicit Leaf(std::vector<Page> held);

    std::uint64_t number() const { return pages.front().index / pages_in_a_leaf; }

    std::vector<Page> pages;
    Digest id;  ///< The hash of the pages' indices and ids.
  };
  using Leaves = std::vector<std::shared_ptr<const Leaf>>;

  /// The pages of a blob's leaves, one after another.
  class PageRange {
   public:
    struct Iterator {
      using value_type = Page;
      using difference_type = std::ptrdiff_t;

      const Page& operator*() const { return (*leaf)->pages[place]; }
      Iterator& operator++();
      Iterator operator++(int);
      friend bool operator==(const Iterator&, const Iterator&) = default;

      const Leaves::value_type* leaf = nullptr;
      std::size_t place = 0;
    };

    explicit PageRange(std::span<const Leaves::value_type> leaves) : leaves_(leaves) {}

    Iterator begin() const { return {leaves_.data()}; }
    Iterator end() const { return {leaves_.data() + leaves_.size()}; }
    bool empty() const { return leaves_.empty(); }
    std::size_t size() const;
    const Page& front() const { return *begin(); }

   private:
    std::span<const Leaves::value_type> leaves_;
  };

  Blob() = default;
  /// `pages` are in rising order; those left out hold zeros.
  explicit Blob(std::uint64_t size, std::vector<Page> pages = {});

  /// `leaves` are in rising order.
  static Blob from_leaves(std::uint64_t size, Leaves leaves);
  static Blob from_bytes(ByteSpan bytes);
  /// Calls `fill(offset, page)` for each page in order. `page` starts as zeros.
  static Blob generate(std::uint64_t size,
                       const std::function<void(std::uint64_t, MutableByteSpan)>& fill);

  std::uint64_t size() const { return size_; }
  std::uint64_t page_count() const { return divide_up(size_, page_size); }
  /// The last page may be short.
  std::size_t page_length(std::uint64_t index) const;
  /// The pages that are not all zeros, in rising order.
  PageRange pages() const { return PageRange(leaves()); }
  std::span<const Leaves::value_type> leaves() const;
  /// A hash that is equal for equal blobs. Computing it reads no pages.
  Digest digest() const;
  /// Null for a page of zeros.
  const Page* find_page(std::uint64_t index) const;

  void read(std::uint64_t offset, MutableByteSpan out) const;
  Bytes read(std::uint64_t offset, std::size_t length) const;
  Bytes read_page(std::uint64_t index) const { return read(index * page_size, page_length(index)); }
  Bytes read_all() const { return read(0, size_); }

  /// Cheap if `offset` is a whole number of pages.
  Blob slice(std::uint64_t offset, std::uint64_t length) const;

  /// A copy with some pages replaced. `changes` are in rising order.
  Blob with_pages(const std::vector<Page>& changes) const;
  /// A copy with `bytes` written at `offset`.
  Blob with_bytes(std::uint64_t offset, ByteSpan bytes) const;

  friend bool operator==(const Blob& a, const Blob& b);

 private:
  std::uint64_t size_ = 0;
  std::shared_ptr<const Leaves> leaves_;
};

/// The indices at which two blobs hold different pages, found without reading either.
std::vector<std::uint64_t> differing_pages(const Blob& a, const Blob& b);

/// A page on its way from a device. The bytes are valid only during the call that it is passed to.
struct PageView {
  std::uint64_t index = 0;
  ByteSpan bytes;
};

/// Receives pages in batches, in rising order.
using PageSink = std::function<void(std::span<const PageView>)>;

/// Keeps `bytes` in the process's scratch store for as long as the page is in use.
Blob::Page make_page(std::uint64_t index, ByteSpan bytes);

/// Reads a blob in small pieces, caching recently used pages.
class BlobReader {
 public:
  explicit BlobReader(Blob blob) : blob_(std::move(blob)) {}

  const Blob& blob() const { return blob_; }
  void read(std::uint64_t offset, MutableByteSpan out);
  /// The returned bytes are valid until the next call.
  ByteSpan page(std::uint64_t index);

  template <typename T>
  T value_at(std::uint64_t offset) {
    T value{};
    read(offset, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

 private:
  struct Slot {
    std::uint64_t index = 0;
    Bytes bytes;
  };
  Blob blob_;
  std::vector<Slot> slots_;
};

}  // namespace ptxstep
