#include "ptx/exec/lower/kernel_builder.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "ptx/exec/lower/array_elements.hpp"
#include "ptx/exec/lower/register_passing.hpp"
#include "ptx/exec/program/address_space.hpp"
#include "ptx/syntax/debug_info.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::size_t register_row_bytes = warp_size * sizeof(std::uint32_t);

/// ptxas gives a kernel that uses setmaxnreg all the registers that its directives allow.
std::uint32_t registers_at_entry(const Function& kernel) {
  constexpr std::uint64_t register_file = 64 * kib;
  constexpr std::uint64_t max_for_thread = 256;
  constexpr std::uint64_t unit = 8;
  if (kernel.max_registers) {
    return static_cast<std::uint32_t>(align_up(*kernel.max_registers, unit));
  }
  const std::uint64_t block =
      kernel.required_block ? kernel.required_block->volume() : kernel.max_threads.value_or(0);
  const std::uint64_t threads = align_up(block, warp_size) * kernel.min_resident_blocks;
  return static_cast<std::uint32_t>(
      threads == 0 ? 0 : std::min(align_down(register_file / threads, unit), max_for_thread));
}

}  // namespace

KernelBuilder::KernelBuilder(const Module& module, const Function& kernel,
                             const LoweringOptions& options)
    : module_(module),
      options_(options),
      has_constant_buffers_(
          std::ranges::any_of(kernel.parameters, &Variable::points_to_constants)) {
  output_.info = describe_kernel(module, kernel, options.architecture);
  output_.model = &nearest_gpu_model(options.modelled_architecture != 0
                                         ? options.modelled_architecture
                                         : std::max(measured_architecture, module.architecture()));
  output_.registers_at_entry = registers_at_entry(kernel);
  if (options.observed && module.is_debug) {
    output_.debug_info = std::make_shared<const DebugInfo>(read_debug_info(module));
  }
  output_.file_name = module.file_name;
  output_.runs_in_lockstep = module.architecture() < 70;
  output_.address = address_of(kernel);
  if (!output_.info.parameters.empty()) {
    const ParameterInfo& last = output_.info.parameters.back();
    output_.parameter_bytes = last.offset + last.size;
  }
  output_.registers.resize(register_row_bytes);
  store(output_.registers, true_slot, all_lanes);
  next_predicate_ = false_slot + sizeof(LaneMask);
  dynamic_shared_ = new_slot(Type::U64);
  if (module.architecture() >= 100 && contains(*module.text, name_of(Modifier::CtaGroup2))) {
    output_.paired_shared_bases = {new_slot(Type::U64), dynamic_shared_};
  }
}

const Body& KernelBuilder::keep_body(const Function& function) {
  Body& body = bodies_.emplace_back(parse_body(module_, function));
  spell_out_array_elements(module_, body, added_names_);
  pass_registers_in_frames(module_, function, body, added_names_);
  for (const Location& location : body.locations) {
    if (const auto file = module_.source_files.find(location.file);
        file != module_.source_files.end()) {
      output_.source_files.insert(*file);
    }
  }
  return body;
}

Slot KernelBuilder::new_slot(Type type) {
  if (type == Type::Pred && next_predicate_ % register_row_bytes != 0) {
    return std::exchange(next_predicate_, next_predicate_ + sizeof(LaneMask));
  }
  const auto slot = static_cast<Slot>(output_.registers.size());
  if (slot > max_register_bytes) {
    throw UnsupportedError("{}: {} needs more than {} of registers for each warp",
                           module_.file_name, output_.info.name, format_size(max_register_bytes));
  }
  output_.registers.resize(slot + (width_of(type) == 8 ? 2 : 1) * register_row_bytes);
  next_predicate_ = type == Type::Pred ? slot + sizeof(LaneMask) : next_predicate_;
  return slot;
}

void KernelBuilder::fill(Slot slot, Type type, std::uint64_t bits) {
  const std::size_t width = width_of(type) == 8 ? 8 : 4;
  for (std::size_t lane = 0; lane < warp_size; ++lane) {
    std::memcpy(&output_.registers[slot + lane * width], &bits, width);
  }
}

Slot KernelBuilder::constant(Type type, std::uint64_t bits) {
  if (type == Type::Pred) {
    return bits != 0 ? true_slot : false_slot;
  }
  const auto [entry, is_new] = constants_.try_emplace({width_of(type) == 8, bits});
  if (is_new) {
    entry->second = new_slot(type);
    fill(entry->second, type, bits);
  }
  return entry->second;
}

Slot KernelBuilder::special_slot(const SpecialRegister& source, std::uint32_t Dim3::* component) {
  for (const SpecialSlot& special : output_.special_slots) {
    if (special.source == &source && special.component == component) {
      return special.slot;
    }
  }
  output_.uses_reserved_shared |= source.name.starts_with("%reserved_smem");
  // Blocks with the same %smid may use it to index the same scratch memory.
  output_.needs_block_order |= source.name == "%smid";
  output_.special_slots.push_back({new_slot(Type::U32), &source, component});
  return output_.special_slots.back().slot;
}

Notes KernelBuilder::approximation_note(const std::string& name) {
  std::vector<std::string>& names = output_.approximations;
  // When the bits run out, the last bit stands for all further names.
  constexpr std::size_t last = 8 * sizeof(Notes) - first_approximation_note - 1;
  const auto index =
      std::min(static_cast<std::size_t>(std::ranges::find(names, name) - names.begin()), last);
  if (index == names.size()) {
    names.push_back(index == last ? "other approximate instructions" : name);
  }
  return Notes{1} << (first_approximation_note + index);
}

Address KernelBuilder::address_of(const Variable& variable) {
  if (variable.space == Space::Shared) {
    return shared_address(variable);
  }
  const std::size_t index = variable_index(variable);
  return {.base = output_.variables[index].address, .space = variable.space};
}

Address KernelBuilder::shared_address(const Variable& variable) {
  if (variable.is_extern || variable.size == 0) {
    dynamic_shared_alignment_ =
        std::max<std::uint64_t>(dynamic_shared_alignment_, variable.alignment);
    return {.base = dynamic_shared_, .space = Space::Shared};
  }
  const auto [entry, is_new] = shared_offsets_.try_emplace(&variable);
  if (is_new) {
    entry->second =
        align_up(reserved_shared_bytes + output_.static_shared_bytes, variable.alignment);
    output_.static_shared_bytes = entry->second + variable.size - reserved_shared_bytes;
  }
  const std::vector<Slot>& paired = output_.paired_shared_bases;
  return {.base = paired.empty() ? constant(Type::U64, 0) : paired.front(),
          .offset = entry->second,
          .space = Space::Shared};
}

std::size_t KernelBuilder::variable_index(const Variable& variable) {
  const auto [entry, is_new] = variable_indices_.try_emplace(&variable, output_.variables.size());
  if (is_new) {
    // A variable declared inside a function may share its name with others.
    const bool is_in_module = module_.find_variable(variable.name) == &variable;
    output_.variables.push_back({.name = is_in_module
                                             ? std::string(variable.name)
                                             : fmt::format("{}:{}", variable.name, variable.line),
                                 .is_constant = variable.space == Space::Constant,
                                 .is_extern = variable.is_extern,
                                 .size = variable.size,
                                 .initial = variable.initial,
                                 .address = new_slot(Type::U64)});
    unresolved_variables_.push_back(&variable);
  }
  return entry->second;
}

void KernelBuilder::resolve_initializers() {
  for (; !unresolved_variables_.empty(); unresolved_variables_.pop_front()) {
    const Variable& variable = *unresolved_variables_.front();
    for (const AddressInitializer& initializer : variable.addresses) {
      AddressWord word{initializer.offset, initializer.size, initializer.first_byte, std::nullopt,
                       static_cast<std::uint64_t>(initializer.addend)};
      const Variable* target = module_.find_variable(initializer.symbol);
      if (const Function* function = module_.find_function(initializer.symbol)) {
        word.addend += function_address(*function);
      } else if (target != nullptr &&
                 (target->space == Space::Global || target->space == Space::Constant)) {
        word.variable = variable_index(*target);
      } else {
        throw InputError("{}:{}: '{}' is no function, nor a global or constant variable",
                         module_.file_name, variable.line, initializer.symbol);
      }
      output_.variables[variable_index(variable)].addresses.push_back(word);
    }
  }
}

std::uint64_t KernelBuilder::function_address(const Function& function) const {
  return functions_start + 16 * static_cast<std::uint64_t>(&function - module_.functions.data());
}

std::uint64_t KernelBuilder::address_of(const Function& function) {
  const bool is_callable = !function.is_kernel || reached_functions_.empty();
  if (function.is_defined() && is_callable && reached_functions_.insert(&function).second) {
    waiting_functions_.push_back(&function);
  }
  return function_address(function);
}

void KernelBuilder::expect_indirect_call() {
  if (std::exchange(has_indirect_call_, true)) {
    return;
  }
  for (const Variable& variable : module_.variables) {
    for (const AddressInitializer& initializer : variable.addresses) {
      if (const Function* function = module_.find_function(initializer.symbol)) {
        variable_index(variable);
        address_of(*function);
      }
    }
  }
}

const Function* KernelBuilder::next_function() {
  if (waiting_functions_.empty()) {
    return nullptr;
  }
  const Function* function = waiting_functions_.front();
  waiting_functions_.pop_front();
  return function;
}

LoweredKernel KernelBuilder::finish() {
  resolve_initializers();
  output_.dynamic_shared_start =
      align_up(reserved_shared_bytes + output_.static_shared_bytes, dynamic_shared_alignment_);
  fill(dynamic_shared_, Type::U64, output_.dynamic_shared_start);
  return std::move(output_);
}

}  // namespace ptxstep::ptx
