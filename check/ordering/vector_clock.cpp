#include "check/ordering/vector_clock.hpp"

#include <algorithm>
#include <span>

namespace ptxstep::ptx {
namespace {

constexpr std::uint32_t warps_of_threads = max_block_agents / warp_size;
/// Each layer's spans have this many warp numbers of their own.
constexpr std::uint32_t warps_of_agents = 16 * warps_of_threads;

std::uint32_t first_warp_of(Layer layer) {
  return static_cast<std::uint32_t>(layer) * warps_of_agents;
}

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

bool VectorClock::Block::implies(const Span& span) const {
  return span.warp % warps_of_agents < warps_of_threads &&
         span.time <= times.at(span.warp / warps_of_agents);
}

void VectorClock::Block::add(Span span) {
  if (implies(span)) {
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
  Block result = *a;
  for (std::size_t layer = 0; layer < result.times.size(); ++layer) {
    result.times[layer] = std::max(a->times[layer], b->times[layer]);
  }
  std::erase_if(result.spans, [&](const Span& span) { return result.implies(span); });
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

bool VectorClock::covers(std::uint32_t block, std::uint32_t agent, std::uint32_t time,
                         Layer layer) const {
  const Block* known = entry_for(block);
  if (known == nullptr ||
      (agent < max_block_agents && time <= known->times[static_cast<std::size_t>(layer)])) {
    return known != nullptr;
  }
  return std::ranges::any_of(
      std::ranges::equal_range(known->spans, first_warp_of(layer) + agent / warp_size, {},
                               &Span::warp),
      [&](const Span& span) {
        return (span.lanes >> agent % warp_size & 1U) != 0 && time <= span.time;
      });
}

VectorClock VectorClock::as_layer(Layer layer) const {
  Block block;
  block.times.at(static_cast<std::size_t>(layer)) = block_time();
  for (const Span& span : own_ ? std::span(own_->spans) : std::span<const Span>()) {
    if (span.warp < warps_of_threads) {
      block.spans.push_back({first_warp_of(layer) + span.warp, span.lanes, span.time});
    }
  }
  VectorClock result(block_);
  result.own_ = std::make_shared<const Block>(std::move(block));
  return result;
}

VectorClock VectorClock::restricted_to(Layer layer) const {
  Block rest = own_ ? *own_ : Block{};
  rest.times.front() = 0;
  std::erase_if(rest.spans, [](const Span& span) { return span.warp < warps_of_threads; });
  VectorClock result = *this;
  result.own_ = joined(std::make_shared<const Block>(std::move(rest)), as_layer(layer).own_);
  return result;
}

void VectorClock::add(const Span& span, Layer layer) {
  Block block = own_ ? *own_ : Block{};
  block.add({first_warp_of(layer) + span.warp, span.lanes, span.time});
  own_ = std::make_shared<const Block>(std::move(block));
}

void VectorClock::add_whole_block(std::uint32_t time) {
  own_ = joined(own_, std::make_shared<const Block>(Block{{time}}));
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
