#pragma once

// A socket is too slow for a GPU's memory. So one process copies a batch of pages into memory that
// both have mapped, and sends only their numbers.

#include "base/blob.hpp"
#include "harness/gpu/channel.hpp"

namespace ptxstep {

class PageWindow {
 public:
  static constexpr std::uint64_t size = 16 * mib;

  /// The memory behind a window, to be passed to another process.
  static File make_file();

  /// Makes a window that is private to this process.
  PageWindow();
  explicit PageWindow(const File& file);
  PageWindow(const PageWindow&) = delete;
  PageWindow& operator=(const PageWindow&) = delete;
  ~PageWindow();

  MutableByteSpan bytes() const { return bytes_; }

  /// Gives `sink` each batch of pages that `peer` sends from a range of `range_size` bytes. Returns
  /// the first message that is not a batch.
  template <typename Peer>
  Message take_pages(Peer& peer, std::uint64_t range_size, const PageSink& sink) const {
    Message message = peer.receive();
    for (; message.header.contains("pages"); message = peer.receive()) {
      sink(views_of(message.header.at("pages"), range_size));
      peer.send(Json::object());
    }
    return message;
  }

 private:
  std::vector<PageView> views_of(const Json& indices, std::uint64_t range_size) const;

  MutableByteSpan bytes_;
};

/// Tells the other end that these pages lie side by side in the window, and waits until it has
/// taken them. Throws SystemError if it has gone.
void offer_pages(const Channel& channel, std::span<const PageView> pages);

}  // namespace ptxstep
