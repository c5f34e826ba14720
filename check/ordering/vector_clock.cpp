#include "check/ordering/vector_clock.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

constexpr std::uint32_t warps_of_threads = max_block_agents / warp_size;
/// A span that covers only reads adds this to its warp number, to lie beyond all agents' warps.
constexpr std::uint32_t warps_of_agents = 16 * warps_of_threads;

/// Returns `a` or `b` if `result` equals it, so that later joins can stop at a pointer comparison.
template <typename T>
std::shared_ptr<const T> shared_unless_same(T result, const std::shared_ptr<const T>& a,
                                            const std::shared_ptr<const T>& b) {
  if (result == *b) {
    return b;
  }
  return result == *a ? a : std::make_shared<const T>(std::move(result));
}

}  // namespace

void VectorClock::Block::add(Span span) {
  if (span.warp < warps_of_threads && span.time <= time) {
    return;
  }
  const auto [first, last] = std::ranges::equal_range(spans, span.warp, {}, &Span::warp);
  for (Span& old : std::ranges::subrange(first, last)) {
    if (old.time > span.time) {
      span.lanes &= ~old.lanes;
    }
  }
  bool is_placed = span.lanes == 0;
  for (Span& old : std::ranges::subrange(first, last)) {
    old.lanes = old.time == span.time ? old.lanes | span.lanes : old.lanes & ~span.lanes;
    is_placed = is_placed || old.time == span.time;
  }
  if (!is_placed) {
    spans.insert(last, span);
  }
  std::erase_if(spans, [](const Span& each) { return each.lanes == 0; });
}

VectorClock::BlockPointer VectorClock::joined(const BlockPointer& a, const BlockPointer& b) {
  if (!a || !b || a == b) {
    return a ? a : b;
  }
  Block result{std::max(a->time, b->time), std::max(a->read_time, b->read_time), a->spans};
  std::erase_if(result.spans, [&](const Span& span) {
    return span.warp < warps_of_threads && span.time <= result.time;
  });
  for (const Span& span : b->spans) {
    const auto alike = std::ranges::equal_range(a->spans, span.warp, {}, &Span::warp);
    if (std::ranges::find(alike, span) == alike.end()) {
      result.add(span);
    }
  }
  return shared_unless_same(std::move(result), a, b);
}

VectorClock::NodePointer VectorClock::joined(const NodePointer& a, const NodePointer& b) {
  if (!a || !b || a == b) {
    return a ? a : b;
  }
  Node result{joined(a->block, b->block)};
  for (std::size_t digit = 0; digit < result.children.size(); ++digit) {
    result.children[digit] = joined(a->children[digit], b->children[digit]);
  }
  return shared_unless_same(std::move(result), a, b);
}

VectorClock::NodePointer VectorClock::tree_of(std::uint32_t number, const BlockPointer& block) {
  Node node;
  if (number == 0) {
    node.block = block;
  } else {
    node.children[number % 8] = tree_of(number / 8, block);
  }
  return std::make_shared<const Node>(std::move(node));
}

const VectorClock::BlockPointer& VectorClock::find(const Node* node, std::uint32_t number) {
  static const BlockPointer none;
  for (; node != nullptr && number != 0; number /= 8) {
    node = node->children[number % 8].get();
  }
  return node != nullptr ? node->block : none;
}

bool VectorClock::covers(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const {
  const Block* known = (block == block_ ? own_ : find(others_.get(), block)).get();
  if (known == nullptr || (agent < max_block_agents && time <= known->time)) {
    return known != nullptr;
  }
  return std::ranges::any_of(
      std::ranges::equal_range(known->spans, agent / warp_size, {}, &Span::warp),
      [&](const Span& span) {
        return (span.lanes >> agent % warp_size & 1U) != 0 && time <= span.time;
      });
}

bool VectorClock::covers_read(std::uint32_t block, std::uint32_t agent, std::uint32_t time) const {
  const Block* known = (block == block_ ? own_ : find(others_.get(), block)).get();
  return (known != nullptr && agent < max_block_agents && time <= known->read_time) ||
         covers(block, agent, time) || covers(block, agent + warps_of_agents * warp_size, time);
}

VectorClock VectorClock::without_stores() const {
  VectorClock result = *this;
  if (own_) {
    Block block{0, std::max(own_->time, own_->read_time)};
    for (Span span : own_->spans) {
      span.warp += span.warp < warps_of_threads ? warps_of_agents : 0;
      block.add(span);
    }
    result.own_ = std::make_shared<const Block>(std::move(block));
  }
  return result;
}

void VectorClock::add_reads(const Span& span) {
  add({span.warp + warps_of_agents, span.lanes, span.time});
}

void VectorClock::add(const Span& span) {
  Block block = own_ ? *own_ : Block{};
  block.add(span);
  own_ = std::make_shared<const Block>(std::move(block));
}

void VectorClock::add_whole_block(std::uint32_t time) {
  own_ = joined(own_, std::make_shared<const Block>(Block{time}));
}

void VectorClock::join(const VectorClock& other) {
  if (other == *this) {
    return;
  }
  others_ = joined(others_, other.others_);
  if (other.block_ == block_) {
    own_ = joined(own_, other.own_);
    return;
  }
  own_ = joined(own_, find(other.others_.get(), block_));
  if (other.own_ && find(others_.get(), other.block_) != other.own_) {
    others_ = joined(others_, tree_of(other.block_, other.own_));
  }
}

}  // namespace ptxstep::ptx
