#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/byte_range.hpp"
#include "base/bytes.hpp"
#include "base/geometry.hpp"
#include "ptx/container/module_info.hpp"
#include "ptx/exec/program/gpu_model.hpp"
#include "ptx/exec/program/op.hpp"
#include "ptx/exec/program/special_registers.hpp"
#include "ptx/ir/operation.hpp"
#include "ptx/syntax/debug_info.hpp"

namespace ptxstep::ptx {

namespace matrix {
struct Operands;
}

/// The PTX line and the source line that an op came from.
struct Origin {
  std::uint32_t ptx_line = 0;
  std::uint64_t file = 0;
  std::uint32_t line = 0;   ///< Zero if unknown.
  bool in_toolkit = false;  ///< The line and every call that inlined it are in CUDA's headers.
};

/// Some bytes of a function's frame on its thread's stack.
struct FrameRange {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

/// Arguments and results are copied between the caller's frame and the callee's.
struct Signature {
  std::vector<FrameRange> parameters;
  std::vector<FrameRange> results;
};

struct CallSite : Signature {
  Slot frame = 0;  ///< Holds the local address of the caller's frame.
};

struct TypedSlot {
  Slot slot = 0;
  Type type = Type::B32;
};

/// A register that an instruction names.
struct RegisterUse {
  Slot slot = 0;
  Type declared = Type::B32;
  Type used_as = Type::B32;
  bool is_address = false;
  std::string name;
};

/// A variable that an instruction names. Its address is the value of slot `base` plus `offset`.
struct VariableUse {
  std::string name;
  Space space = Space::Global;
  Slot base = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;   ///< Zero for dynamic shared memory.
  bool is_address = false;  ///< True if the variable is accessed, false if its address is taken.
};

/// An immediate operand of an instruction.
struct ConstantUse {
  std::size_t reads_before = 0;
  Type type = Type::B32;
  std::uint64_t bits = 0;
};

/// An instruction's first `[name+displacement]`.
struct AddressUse {
  std::string name;  ///< Empty for a plain number.
  std::uint64_t displacement = 0;
};

/// An instruction's text and operands, kept for observers.
struct InstructionUses : Operation {
  std::string text;
  std::string mnemonic;
  std::string form;  ///< Such as "ld.global.f32".
  std::uint32_t first_op = 0;
  std::uint32_t end_op = 0;
  std::optional<RegisterUse> guard;
  std::vector<RegisterUse> reads;
  std::vector<RegisterUse> writes;
  std::optional<VariableUse> variable;
  std::vector<ConstantUse> constants;
  std::optional<AddressUse> address;
  ByteRange spelling;  ///< Its range in the module's text. Empty if lowering added the instruction.
};

/// Each function has slots of its own. Only a recursive call has to save them.
struct LoweredFunction : Signature {
  std::string name;
  std::uint32_t entry = 0;
  Slot frame = 0;  ///< Holds the local address of its frame.
  std::uint32_t frame_size = 0;
  std::uint32_t frame_alignment = 1;
  std::vector<TypedSlot> registers;
};

/// Bytes of a variable that hold (part of) an address.
struct AddressWord {
  std::uint64_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t first_byte = 0;
  std::optional<std::size_t> variable;  ///< Unset for a function.
  std::uint64_t addend = 0;             ///< For a function, its whole address.
};

struct LoweredVariable {
  std::string name;
  bool is_constant = false;
  bool is_extern = false;
  std::uint64_t size = 0;
  Bytes initial;
  std::vector<AddressWord> addresses;
  Slot address = 0;  ///< Filled in for each launch.
};

struct SpecialSlot {
  Slot slot = 0;
  const SpecialRegister* source = nullptr;
  std::uint32_t Dim3::* component = nullptr;
};

/// A kernel and all that it can call, as one array of ops. The kernel's own come first.
struct LoweredKernel {
  KernelInfo info;
  const GpuModel* model = nullptr;
  std::string file_name;
  std::map<std::uint64_t, std::string> source_files;

  std::vector<Op> ops;
  std::vector<Origin> origins;
  std::vector<InstructionUses> uses;            ///< One per origin, if lowered with `observed`.
  std::shared_ptr<const DebugInfo> debug_info;  ///< Likewise, for a -G build.
  std::vector<std::vector<std::uint32_t>> jump_tables;
  std::vector<CallSite> call_sites;
  std::vector<std::shared_ptr<const matrix::Operands>> matrix_operands;
  std::map<std::uint64_t, LoweredFunction> functions;  ///< By address.
  std::uint64_t address = 0;                           ///< The kernel's own.

  Bytes registers;  ///< A warp's register file as it starts: zeros and constants.
  std::vector<SpecialSlot> special_slots;
  std::vector<LoweredVariable> variables;

  std::uint64_t parameter_bytes = 0;
  std::uint64_t dynamic_shared_start = 0;
  std::uint64_t static_shared_bytes = 0;
  bool uses_reserved_shared = false;
  bool uses_cluster_barrier = false;
  bool uses_tensor_memory = false;
  bool cancels_clusters = false;
  /// In a kernel whose blocks work in pairs, the slots that hold addresses of shared variables.
  std::vector<Slot> paired_shared_bases;
  /// The registers that each thread starts with, or zero if the PTX does not settle that.
  std::uint32_t registers_at_entry = 0;
  bool runs_in_lockstep = false;  ///< Its target is older than independent thread scheduling.
  /// The kernel's results may depend on the order of its blocks, so they run on one host thread.
  bool needs_block_order = false;
  bool has_unordered_atomics = false;  ///< Has global atomics whose order should not matter.
  std::vector<std::string> approximations;
  /// Those approximations that are modelled on something other than an H100.
  std::map<std::string, Evidence> unmeasured;

  /// If true, running only some of the blocks may not give their part of the full result.
  bool blocks_communicate() const { return needs_block_order || has_unordered_atomics; }
};

}  // namespace ptxstep::ptx
