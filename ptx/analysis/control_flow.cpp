#include "ptx/analysis/control_flow.hpp"

#include <algorithm>
#include <iterator>

namespace ptxstep::ptx {
namespace {

using Edges = std::vector<std::vector<std::uint32_t>>;

std::vector<std::uint32_t> branch_targets(const Body& body, const Instruction& instruction) {
  std::vector<std::uint32_t> positions;
  const bool is_indexed = instruction.is(Opcode::Brx);
  if (!instruction.is(Category::Branch) || instruction.operands.empty()) {
    return positions;
  }
  const Label* label = body.find_label(instruction.scope, instruction.operands.back().name);
  if (label == nullptr) {
    return positions;
  }
  if (!is_indexed) {
    return {label->position};
  }
  for (const std::string_view name : label->targets) {
    if (const Label* target = body.find_label(instruction.scope, name)) {
      positions.push_back(target->position);
    }
  }
  return positions;
}

bool ends_block(const Instruction& instruction) {
  return instruction.is(Category::Branch, Category::Return, Category::Exit) ||
         instruction.is(Opcode::Trap);
}

/// Returns the blocks in the order of the text.
std::vector<BasicBlock> split_into_blocks(const Body& body) {
  const auto count = static_cast<std::uint32_t>(body.instructions.size());
  std::vector<bool> starts_block(count + 1);
  starts_block[count] = true;
  for (std::uint32_t i = 0; i < count; ++i) {
    if (ends_block(body.instructions[i])) {
      starts_block[i + 1] = true;
      for (const std::uint32_t target : branch_targets(body, body.instructions[i])) {
        starts_block[target] = true;
      }
    }
  }
  std::vector<BasicBlock> blocks;
  std::uint32_t begin = 0;
  for (std::uint32_t end = 1; end <= count; ++end) {
    if (starts_block[end]) {
      const Instruction& last = body.instructions[end - 1];
      blocks.push_back({begin, end, last.guard || !ends_block(last)});
      begin = end;
    }
  }
  blocks.push_back({count, count});
  return blocks;
}

/// The fall-through successor comes last, so that it follows its block in reverse postorder.
Edges successors_of(const Body& body, const std::vector<BasicBlock>& blocks) {
  Edges successors(blocks.size());
  for (std::uint32_t i = 0; i + 1 < blocks.size(); ++i) {
    for (const std::uint32_t target : branch_targets(body, body.instructions[blocks[i].end - 1])) {
      const auto found = std::ranges::lower_bound(blocks, target, {}, &BasicBlock::begin);
      successors[i].push_back(static_cast<std::uint32_t>(found - blocks.begin()));
    }
    if (blocks[i].falls_through) {
      successors[i].push_back(i + 1);
    }
  }
  return successors;
}

/// A depth-first search from block 0.
class DepthFirstSearch {
 public:
  explicit DepthFirstSearch(const Edges& successors)
      : entered_(successors.size()), left_(successors.size()) {
    std::uint32_t time = 0;
    std::vector<std::pair<std::uint32_t, std::size_t>> stack{{0, 0}};
    entered_[0] = ++time;
    while (!stack.empty()) {
      auto& [block, next] = stack.back();
      if (next == successors[block].size()) {
        left_[block] = ++time;
        postorder_.push_back(block);
        stack.pop_back();
      } else if (const std::uint32_t successor = successors[block][next++];
                 entered_[successor] == 0) {
        entered_[successor] = ++time;
        stack.emplace_back(successor, 0);
      }
    }
  }

  const std::vector<std::uint32_t>& postorder() const { return postorder_; }
  bool is_ancestor(std::uint32_t a, std::uint32_t b) const {
    return entered_[a] <= entered_[b] && left_[b] <= left_[a];
  }

 private:
  std::vector<std::uint32_t> entered_;
  std::vector<std::uint32_t> left_;
  std::vector<std::uint32_t> postorder_;
};

/// Puts each loop's exits first among its header's successors, so that a depth-first search
/// finishes the exits before any block of the loop.
Edges with_loop_exits(const Edges& successors, const Edges& predecessors,
                      const DepthFirstSearch& search) {
  Edges extended = successors;
  std::vector<std::uint32_t> loop_of(successors.size(), UINT32_MAX);
  // The order affects only speed and reconvergence, so extremely deep loop nests may be skipped.
  std::size_t budget = 64 * successors.size();
  for (const std::uint32_t header : search.postorder()) {
    std::vector<std::uint32_t> loop{header};
    loop_of[header] = header;
    for (std::size_t i = 0; i < loop.size(); ++i) {
      for (const std::uint32_t block : predecessors[loop[i]]) {
        if (loop_of[block] != header && search.is_ancestor(header, block)) {
          loop_of[block] = header;
          loop.push_back(block);
        }
      }
    }
    if (loop.size() > budget) {
      break;
    }
    budget -= loop.size();
    std::vector<std::uint32_t> exits;
    for (const std::uint32_t block : loop) {
      std::ranges::copy_if(successors[block], std::back_inserter(exits),
                           [&](std::uint32_t next) { return loop_of[next] != header; });
    }
    extended[header].insert(extended[header].begin(), exits.begin(), exits.end());
  }
  return extended;
}

}  // namespace

std::vector<BasicBlock> ordered_blocks(const Body& body) {
  const std::vector<BasicBlock> blocks = split_into_blocks(body);
  const Edges successors = successors_of(body, blocks);
  const DepthFirstSearch plain(successors);
  Edges predecessors(blocks.size());
  for (const std::uint32_t block : plain.postorder()) {
    for (const std::uint32_t successor : successors[block]) {
      predecessors[successor].push_back(block);
    }
  }
  auto order = DepthFirstSearch(with_loop_exits(successors, predecessors, plain)).postorder();
  std::ranges::reverse(order);
  std::vector<BasicBlock> ordered;
  for (std::size_t i = 0; i < order.size(); ++i) {
    ordered.emplace_back(blocks[order[i]]).continues_previous =
        i > 0 && predecessors[order[i]] == std::vector{order[i - 1]} &&
        successors[order[i - 1]].size() == 1;
  }
  return ordered;
}

}  // namespace ptxstep::ptx
