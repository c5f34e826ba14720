#include "snapshot/format/blob_tree.hpp"

#include <array>

#include "base/text.hpp"
#include "snapshot/format/format.hpp"

namespace ptxstep {
namespace {

constexpr std::uint64_t node_width = 256;
static_assert(node_width == pages_in_a_leaf, "each of a blob's leaves is one node of its tree");
using TreeNode = std::array<Digest, node_width>;

/// The chunks of one level of the tree that are not all zeros, each with its index in that level.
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

TreeLevel store_pages(ChunkPack& pack, const Blob& blob, const Blob::Leaf& leaf) {
  TreeLevel level;
  for (const Blob::Page& page : leaf.pages) {
    if (page.source.get() != &pack && !pack.contains(page.id)) {
      pack.add(page.id, blob.read_page(page.index));
    }
    level.emplace_back(page.index, page.id);
  }
  return level;
}

[[noreturn]] void refuse_too_many_pages() {
  throw InputError("one launch holds more than {} of data", format_size(max_data_in_a_launch));
}

TreeLevel load_children(const ChunkPack& pack, const TreeLevel& parents, std::uint64_t maximum) {
  TreeLevel children;
  TreeNode node;
  for (const auto& [parent, id] : parents) {
    pack.read(id, std::as_writable_bytes(std::span(node)));
    for (std::uint64_t i = 0; i < node_width; ++i) {
      if (!node[i].is_null()) {
        children.emplace_back(parent * node_width + i, node[i]);
      }
    }
    if (children.size() > maximum) {
      refuse_too_many_pages();
    }
  }
  return children;
}

}  // namespace

Digest store_blob(ChunkPack& pack, const Blob& blob) {
  if (blob.leaves().empty()) {
    return {};
  }
  if (blob.page_count() == 1) {
    return store_pages(pack, blob, *blob.leaves().front()).front().second;
  }
  TreeLevel level;
  for (const auto& leaf : blob.leaves()) {
    std::optional<Digest> node = pack.node_of_leaf(leaf->id);
    if (!node) {
      node = store_parents(pack, store_pages(pack, blob, *leaf)).front().second;
      pack.set_node_of_leaf(leaf->id, *node);
    }
    level.emplace_back(leaf->number(), *node);
  }
  for (std::uint64_t width = divide_up(blob.page_count(), node_width); width > 1;
       width = divide_up(width, node_width)) {
    level = store_parents(pack, level);
  }
  return level.front().second;
}

Blob::Page BlobTreeReader::page_at(std::uint64_t index, const Digest& id) const {
  if (!pack_->contains(id)) {
    throw InputError("page {} of its data is not in {}", index, index_file_name);
  }
  return {index, id, pack_};
}

std::shared_ptr<const Blob::Leaf> BlobTreeReader::read_leaf(std::uint64_t number,
                                                            const Digest& node) const {
  std::vector<Blob::Page> pages;
  for (const auto& [index, id] : load_children(*pack_, {{number, node}}, node_width)) {
    pages.push_back(page_at(index, id));
  }
  return pages.empty() ? nullptr : std::make_shared<const Blob::Leaf>(std::move(pages));
}

std::shared_ptr<const Blob::Leaf> BlobTreeReader::kept_leaf(std::uint64_t number,
                                                            const Digest& node) {
  // This many leaves describe 64 GiB of data, and take 40 MiB of memory.
  constexpr std::size_t max_kept = 4096;
  if (leaves_.size() == max_kept) {
    leaves_.clear();
  }
  std::shared_ptr<const Blob::Leaf>& leaf = leaves_[{number, node}];
  if (!leaf) {
    leaf = read_leaf(number, node);
  }
  return leaf;
}

Blob BlobTreeReader::load(std::uint64_t size, const Digest& root, std::uint64_t& pages_left) {
  if (root.is_null()) {
    return Blob(size);
  }
  const std::uint64_t page_count = divide_up(size, page_size);
  if (page_count == 1) {
    pages_left -= std::min<std::uint64_t>(1, pages_left);
    return Blob(size, {page_at(0, root)});
  }
  TreeLevel level{{0, root}};
  for (std::uint64_t width = divide_up(page_count, node_width); width > 1;
       width = divide_up(width, node_width)) {
    level = load_children(*pack_, level, pages_left);
  }
  Blob::Leaves leaves;
  for (const auto& [number, node] : level) {
    auto leaf = kept_leaf(number, node);
    if (!leaf) {
      continue;
    }
    if (leaf->pages.back().index >= page_count) {
      throw InputError("page {} of {} bytes of data is out of place", leaf->pages.back().index,
                       size);
    }
    if (leaf->pages.size() > pages_left) {
      refuse_too_many_pages();
    }
    pages_left -= leaf->pages.size();
    leaves.push_back(std::move(leaf));
  }
  return Blob::from_leaves(size, std::move(leaves));
}

}  // namespace ptxstep
