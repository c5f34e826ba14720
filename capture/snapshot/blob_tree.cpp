#include "capture/snapshot/blob_tree.hpp"

#include <array>

#include "base/text.hpp"
#include "capture/snapshot/format.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t node_width = 256;
using TreeNode = std::array<Digest, node_width>;

/// The chunks of one level of the tree that are not all zeros, by their place in that level.
using TreeLevel = std::vector<std::pair<std::uint64_t, Digest>>;

TreeLevel store_parents(ChunkPack& pack, const TreeLevel& children) {
  TreeLevel parents;
  for (std::size_t next = 0; next < children.size();) {
    const std::uint64_t parent = children[next].first / node_width;
    TreeNode node{};
    for (; next < children.size() && children[next].first / node_width == parent; ++next) {
      node[children[next].first % node_width] = children[next].second;
    }
    const ByteSpan bytes = std::as_bytes(std::span(node));
    parents.emplace_back(parent, digest_of(bytes));
    pack.add(parents.back().second, bytes);
  }
  return parents;
}

TreeLevel load_children(const ChunkPack& pack, const TreeLevel& parents, std::uint64_t most) {
  TreeLevel children;
  TreeNode node;
  for (const auto& [parent, id] : parents) {
    pack.read(id, std::as_writable_bytes(std::span(node)));
    for (std::uint64_t i = 0; i < node_width; ++i) {
      if (!node[i].is_null()) {
        children.emplace_back(parent * node_width + i, node[i]);
      }
    }
    if (children.size() > most) {
      throw InputError("one launch holds more than {} of data", format_size(most_data_in_a_launch));
    }
  }
  return children;
}

}  // namespace

Digest store_blob(ChunkPack& pack, const Blob& blob) {
  TreeLevel level;
  for (const Blob::Page& page : blob.pages()) {
    if (page.source.get() != &pack && !pack.contains(page.id)) {
      pack.add(page.id, blob.read_page(page.index));
    }
    level.emplace_back(page.index, page.id);
  }
  for (std::uint64_t width = blob.page_count(); width > 1; width = divide_up(width, node_width)) {
    level = store_parents(pack, level);
  }
  return level.empty() ? Digest{} : level.front().second;
}

Blob load_blob(const std::shared_ptr<const ChunkPack>& pack, std::uint64_t size, const Digest& root,
               std::uint64_t& pages_left) {
  if (root.is_null()) {
    return Blob(size);
  }
  const std::uint64_t page_count = divide_up(size, page_size);
  TreeLevel level{{0, root}};
  for (std::uint64_t width = page_count; width > 1; width = divide_up(width, node_width)) {
    level = load_children(*pack, level, pages_left);
  }
  pages_left -= std::min<std::uint64_t>(level.size(), pages_left);

  std::vector<Blob::Page> pages;
  pages.reserve(level.size());
  for (const auto& [index, id] : level) {
    if (index >= page_count || !pack->contains(id)) {
      throw InputError("page {} of {} bytes of data is out of place or not in {}", index, size,
                       index_file_name);
    }
    pages.push_back({index, id, pack});
  }
  return Blob(size, std::move(pages));
}

}  // namespace ptxstep
