#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "capture/frameworks/common/kernel_arguments.hpp"
#include "capture/frameworks/common/operator_record.hpp"
#include "capture/frameworks/cupy/objects.hpp"

namespace ptxstep {

/// Knows which of CuPy's arrays and blocks are alive, by wrapping the functions with which Python
/// makes and destroys them. CuPy's own memory hooks see only one thread, and no shapes. A process
/// has at most one of these, which is never destroyed. Safe from any thread.
class CupyArrays {
 public:
  /// The caller holds the GIL. The hooks do nothing once `pools` has stopped.
  CupyArrays(const CupyTypes& types, PoolMap& pools);

  /// Tells the pools of the blocks that have been made since the last call.
  static void update_pools();
  /// Adds the arrays that the arguments point to, each named `arg[N]` after its parameter.
  void add_arguments(const KernelArguments& arguments, OperatorRecord& record);

 private:
  struct Block {
    ByteRange range;         ///< As the pool rounded it.
    std::uint64_t used = 0;  ///< By the arrays that own it.
  };
  using Objects = std::vector<const PyObject*>;

  template <typename Change>
  static void guarded(const Change& change) noexcept;
  static void hook(const CupyTypes& types);

  // The caller of these holds the lock.
  void take_new_objects();
  bool add_block(const PyObject* memory);
  bool add_array(const PyObject* array);
  void remove_block(const PyObject* memory);
  void remove_array(const PyObject* array);

  PoolMap& pools_;
  std::mutex mutex_;
  // An object is filled in after it is made, so it waits here until the next launch.
  Objects new_blocks_;
  Objects new_arrays_;
  std::unordered_map<const PyObject*, Block> blocks_;
  std::map<std::uint64_t, const PyObject*> blocks_by_address_;
  std::unordered_map<const PyObject*, std::uint64_t> addresses_;
  std::unordered_map<std::uint64_t, Objects> arrays_by_address_;  ///< The oldest first.
};

}  // namespace ptxstep
