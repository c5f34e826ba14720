#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ptx/container/line_table.hpp"

namespace ptxstep::ptx {

/// The machine code of one kernel, for sm_70 or later. NVIDIA does not publish the encoding, so
/// this reads only a few fields, which tests hold against what ptxas makes.
///
/// A `pc` is a byte offset from the kernel's start. It counts on through the module's other
/// functions, as if they followed the kernel.
class MachineCode {
 public:
  struct Function {
    std::string name;
    std::uint64_t symbol = 0;
    std::uint32_t first_pc = 0;
    ByteSpan code;
  };
  struct Line {
    std::string_view file;
    std::uint32_t number = 0;
  };

  /// Nothing if the cubin lacks the kernel. Throws InputError if it is damaged.
  static std::optional<MachineCode> of(Bytes cubin, const std::string& kernel);

  MachineCode(MachineCode&&) = default;
  MachineCode& operator=(MachineCode&&) = default;
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode() = default;

  const Bytes& cubin() const { return cubin_; }
  int architecture() const { return architecture_; }
  /// The kernel comes first.
  const std::vector<Function>& functions() const { return functions_; }
  /// Null past the last.
  const Function* function_at(std::uint32_t pc) const;
  /// Its number is 0 if the cubin does not say.
  Line line_at(std::uint32_t pc) const;

  /// Whether a load or store of global memory is volatile, relaxed or the like.
  bool is_strong(std::uint32_t pc) const;
  /// Whether a fence comes before the instruction, with no store or barrier between them.
  bool follows_fence(std::uint32_t pc) const;
  bool is_compare_and_swap(std::uint32_t pc) const;
  /// The pc of each `bar.arrive`, at which a warp does not wait.
  std::vector<std::uint32_t> arrivals() const;
  /// The number of each barrier at which a warp must arrive on its way from one pc to the other.
  std::vector<std::uint32_t> arrivals_between(std::uint32_t first_pc, std::uint32_t last_pc) const;

  /// Whether an instruction between these two loads from shared or global memory.
  bool has_load_between(std::uint32_t first_pc, std::uint32_t last_pc) const;

  /// The pc of each `trap`.
  std::vector<std::uint32_t> traps() const;
  /// A patch can see an exit, but not a trap.
  Bytes cubin_with_exits_for_traps() const;

  bool calls_malloc() const { return calls_malloc_; }
  bool has_float_arithmetic() const;
  /// Whether it has an atomic or a reduction of any kind, on any memory.
  bool has_atomics() const;
  bool has_fence() const;
  bool has_strong_store() const;
  /// Whether it has an atomic on shared memory, or a store there that follows a fence.
  bool may_signal_in_shared_memory() const;
  /// Whether it has a bulk copy with no tensor map, or a `cp.async.mbarrier.arrive`.
  bool has_signalled_copies() const;
  bool has_cluster_barrier() const;
  bool uses_tensor_maps() const;
  /// Whether it has `wgmma` or `tcgen05.mma`, which read shared memory by themselves.
  bool has_asynchronous_products() const;

 private:
  MachineCode() = default;

  std::uint64_t field_at(std::uint32_t pc, unsigned first_bit, unsigned bits) const;
  bool is_arrival(std::uint32_t pc) const;
  using Opcodes = std::initializer_list<std::uint64_t>;
  /// The pc of each instruction that has one of the opcodes.
  std::vector<std::uint32_t> find(Opcodes opcodes) const;
  bool has_opcode(Opcodes opcodes) const { return !find(opcodes).empty(); }

  Bytes cubin_;
  int architecture_ = 0;
  bool calls_malloc_ = false;
  std::vector<Function> functions_;
  LineTable lines_;
};

}  // namespace ptxstep::ptx
