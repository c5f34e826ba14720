#include "ptx/exec/lower/function_builder.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ptx/analysis/constants.hpp"
#include "ptx/analysis/registers.hpp"
#include "ptx/exec/lower/decoder.hpp"
#include "ptx/exec/lower/origin.hpp"
#include "ptx/exec/lower/register_passing.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {

FunctionBuilder::FunctionBuilder(KernelBuilder& kernel, const Function& function)
    : kernel_(kernel),
      function_(function),
      body_(kernel.keep_body(function)),
      output_(kernel.output().functions[kernel.address_of(function)]) {}

void FunctionBuilder::lower(LowerFunction lower_instruction) {
  std::vector<Op>& ops = kernel_.output().ops;
  output_.name = function_.name;
  output_.entry = static_cast<std::uint32_t>(ops.size());
  output_.frame = hidden_register(Type::U64);
  lay_out_frame();

  const std::vector<BasicBlock> blocks = ordered_blocks(body_);
  const std::vector<Origin> origins = users_origins(kernel_.module(), body_);
  // ptxas does not fuse in a debug build.
  if (kernel_.options().contract && !kernel_.module().is_debug) {
    contractions_ = find_contractions(body_, blocks);
  }
  std::map<std::uint32_t, std::uint32_t> first_ops;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const BasicBlock& block = blocks[i];
    first_ops[block.begin] = static_cast<std::uint32_t>(ops.size());
    lower_block(block, origins, lower_instruction);
    if (block.begin == block.end) {
      add_implied_op(function_.is_kernel ? Flow::Exit : Flow::Return);
    } else if (block.falls_through &&
               (i + 1 == blocks.size() || blocks[i + 1].begin != block.end)) {
      link_branch(ops.size());
      add_implied_op(Flow::Branch).target = block.end;
    }
  }
  for (const std::size_t op : branches_) {
    ops[op].target = first_ops.at(ops[op].target);
  }
  for (const std::size_t table : jump_tables_) {
    for (std::uint32_t& target : kernel_.output().jump_tables[table]) {
      target = first_ops.at(target);
    }
  }
}

void FunctionBuilder::lower_block(const BasicBlock& block, const std::vector<Origin>& origins,
                                  LowerFunction lower_instruction) {
  for (std::uint32_t position = block.begin; position < block.end; ++position) {
    const Instruction& instruction = body_.instructions[position];
    Origin origin = instruction.location ? origins[*instruction.location] : Origin{};
    origin.ptx_line = instruction.line;
    kernel_.output().origins.push_back(origin);
    temporaries_used_ = {};
    Decoder decoder(*this, position);
    lower_instruction(decoder);
  }
}

Op& FunctionBuilder::add_implied_op(Flow flow) {
  LoweredKernel& output = kernel_.output();
  if (output.origins.empty()) {
    output.origins.push_back({.ptx_line = function_.body_line});
  }
  Op& op = output.ops.emplace_back();
  op.flow = flow;
  op.origin = static_cast<std::uint32_t>(output.origins.size() - 1);
  return op;
}

/// Parameters come first, and those of different calls share space. The .local variables come last,
/// so that an overrun goes past the end of the stack and faults.
void FunctionBuilder::lay_out_frame() {
  std::vector<std::uint64_t> scope_ends(body_.scopes.size());
  for (std::size_t i = function_.is_kernel ? 1 : 0; i < body_.scopes.size(); ++i) {
    const Scope& scope = body_.scopes[i];
    scope_ends[i] = scope.parent ? scope_ends[*scope.parent] : 0;
    for (const auto& [name, variable] : scope.variables) {
      if (variable.space == Space::Parameter) {
        scope_ends[i] = place_in_frame(variable, scope_ends[i]);
      }
    }
  }
  std::uint64_t end = std::ranges::max(scope_ends);
  for (const Scope& scope : body_.scopes) {
    for (const auto& [name, variable] : scope.variables) {
      end = variable.space == Space::Local ? place_in_frame(variable, end) : end;
    }
  }
  // Threads get stacks only if some frame needs one.
  const auto uses_stack = [](const Instruction& instruction) {
    return instruction.is(Category::Stack);
  };
  if (end == 0 && std::ranges::any_of(body_.instructions, uses_stack)) {
    end = 1;
  }
  output_.frame_size = static_cast<std::uint32_t>(end);
  if (!function_.is_kernel) {
    output_.parameters = frame_ranges(function_.parameters);
    output_.results = frame_ranges(function_.results);
  }
}

std::uint64_t FunctionBuilder::place_in_frame(const Variable& variable, std::uint64_t end) {
  const std::uint64_t offset = align_up(end, variable.alignment);
  if (offset + variable.size > largest_stack) {
    throw InputError("{}:{}: {} needs more local memory than a thread's {}",
                     kernel_.module().file_name, variable.line, function_.name,
                     format_size(largest_stack));
  }
  output_.frame_alignment = std::max(output_.frame_alignment, variable.alignment);
  frame_offsets_[&variable] = offset;
  return offset + variable.size;
}

std::vector<FrameRange> FunctionBuilder::frame_ranges(const std::vector<Variable>& declared) {
  std::vector<FrameRange> ranges;
  for (const Variable& variable : declared) {
    if (variable.size == 0) {
      throw UnsupportedError("{}:{}: the CPU cannot pass '{}': its size is not stated",
                             kernel_.module().file_name, variable.line, variable.name);
    }
    const Variable& carrier = body_.scopes[0].variables.at(carrier_name(variable));
    ranges.push_back({static_cast<std::uint32_t>(frame_offsets_.at(&carrier)),
                      static_cast<std::uint32_t>(carrier.size)});
  }
  return ranges;
}

Slot FunctionBuilder::slot_of(const Symbol& symbol, std::size_t part, Type type) {
  const auto [entry, is_new] = slots_.try_emplace({symbol, part});
  if (is_new) {
    entry->second = hidden_register(type);
  }
  return entry->second;
}

Slot FunctionBuilder::temporary(Type type) {
  const std::size_t pool = type == Type::Pred ? 0 : 1 + width_of(type) / 8;
  if (temporaries_used_.at(pool) == temporaries_[pool].size()) {
    temporaries_[pool].push_back(kernel_.new_slot(type));
  }
  return temporaries_[pool][temporaries_used_[pool]++];
}

Slot FunctionBuilder::hidden_register(Type type) {
  output_.registers.push_back({kernel_.new_slot(type), type});
  return output_.registers.back().slot;
}

Slot FunctionBuilder::carry_flag() {
  if (!carry_flag_) {
    carry_flag_ = hidden_register(Type::Pred);
  }
  return *carry_flag_;
}

Address FunctionBuilder::address_of(const Variable& variable) {
  if (const auto found = frame_offsets_.find(&variable); found != frame_offsets_.end()) {
    return {.base = frame(), .offset = found->second, .space = Space::Local};
  }
  if (variable.space != Space::Parameter) {
    return kernel_.address_of(variable);
  }
  const auto& parameters = kernel_.output().info.parameters;
  const auto parameter = std::ranges::find(parameters, variable.name, &ParameterInfo::name);
  return {.base = kernel_.constant(Type::U64, parameter_window),
          .offset = parameter->offset,
          .space = Space::Parameter};
}

bool FunctionBuilder::is_ever_read(const Symbol& symbol) {
  if (!read_registers_) {
    read_registers_.emplace();
    for (const Instruction& instruction : body_.instructions) {
      const std::vector<Symbol> read = registers_read(body_, instruction);
      read_registers_->insert(read.begin(), read.end());
    }
  }
  return read_registers_->contains(symbol);
}

bool FunctionBuilder::is_constant(const Instruction& instruction, const Operand& operand) {
  if (!constant_registers_) {
    constant_registers_ = constant_registers(body_);
  }
  return is_constant_operand(body_, instruction, operand, *constant_registers_);
}

std::uint32_t FunctionBuilder::add_jump_table(std::vector<std::uint32_t> positions) {
  auto& tables = kernel_.output().jump_tables;
  jump_tables_.push_back(tables.size());
  tables.push_back(std::move(positions));
  return static_cast<std::uint32_t>(jump_tables_.back());
}

}  // namespace ptxstep::ptx
