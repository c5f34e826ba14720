#pragma once

#include <deque>
#include <map>
#include <set>

#include "ptx/exec/program/lowered_kernel.hpp"
#include "ptx/exec/program/lowering_options.hpp"

namespace ptxstep::ptx {

/// An address as the value of a slot plus a constant.
struct Address {
  Slot base = 0;
  std::uint8_t base_width = 8;
  std::uint64_t offset = 0;
  Space space = Space::Generic;  ///< The variable's actual space. Generic if none was named.
};

/// What the functions of one kernel share while they are lowered: slots, variables and callees.
class KernelBuilder {
 public:
  KernelBuilder(const Module& module, const Function& kernel, const LoweringOptions& options);

  const Module& module() const { return module_; }
  const LoweringOptions& options() const { return options_; }
  const GpuModel& model() const { return *output_.model; }
  LoweredKernel& output() { return output_; }
  /// Whether a .const pointer may point to a global buffer, as in OpenCL.
  bool has_constant_buffers() const { return has_constant_buffers_; }

  /// Parses a function's body and keeps it alive, because variables are identified by pointer.
  const Body& keep_body(const Function& function);

  Slot new_slot(Type type);
  Slot constant(Type type, std::uint64_t bits);
  Slot special_slot(const SpecialRegister& source, std::uint32_t Dim3::* component);
  /// Returns the Notes bit for the approximation `name`, whose result a GPU may not match.
  Notes approximation_note(const std::string& name);

  /// Returns the address of a variable in global, constant or shared memory.
  Address address_of(const Variable& variable);
  /// Returns the function's address, and queues the function to be lowered.
  std::uint64_t address_of(const Function& function);
  /// Queues every function that some initialiser names: an indirect call may reach any of them.
  void expect_indirect_call();

  /// Returns the next reachable function to lower, starting with the kernel, or null at the end.
  const Function* next_function();
  LoweredKernel finish();

 private:
  std::size_t variable_index(const Variable& variable);
  void resolve_initializers();
  std::uint64_t function_address(const Function& function) const;
  Address shared_address(const Variable& variable);
  void fill(Slot slot, Type type, std::uint64_t bits);

  const Module& module_;
  LoweringOptions options_;
  bool has_constant_buffers_;
  LoweredKernel output_;

  Slot next_predicate_ = 0;
  std::map<std::pair<bool, std::uint64_t>, Slot> constants_;
  std::map<const Variable*, std::size_t> variable_indices_;
  std::deque<const Variable*> unresolved_variables_;
  std::map<const Variable*, std::uint64_t> shared_offsets_;
  Slot dynamic_shared_ = 0;
  std::uint64_t dynamic_shared_alignment_ = 16;
  std::set<const Function*> reached_functions_;
  std::deque<const Function*> waiting_functions_;
  bool has_indirect_call_ = false;
  std::deque<Body> bodies_;
  std::deque<std::string> added_names_;
};

}  // namespace ptxstep::ptx
