#pragma once

#include <mutex>
#include <unordered_map>

#include "capture/frameworks/pytorch/reader.hpp"

namespace ptxstep {

/// Names modules, parameters and gradients as `named_modules` and `named_parameters` do, from the
/// outermost module that the program calls. Python's stack shows which module is running, since
/// PyTorch's own module hooks would change what torch.compile does. Safe from any thread.
class ModuleNames {
 public:
  ModuleNames(const TorchReader& reader, PoolMap& pools) : reader_(reader), pools_(pools) {}

  /// The name of the module that this thread is running, or null. With `may_take_gil` it learns
  /// the names of a module that it has not met.
  const std::string* current(bool may_take_gil);

  /// Names the tensors of all the known modules again. The caller holds the GIL.
  void name_tensors();

 private:
  struct Module {
    PyObject* weak_reference = nullptr;
    const std::string* path = nullptr;  ///< Empty for an outermost module.
    const std::string* name = nullptr;  ///< The path, or else the class's name.
    std::uint64_t order = 0;
  };

  std::optional<Module> find(const PyObject* module);

  // The caller of these holds the GIL, and not the lock: Python may run any destructor meanwhile.
  void learn_running_modules();
  void add_tree(const PyReference& root, const std::string& root_path);
  void name_tensors_of(const PyReference& module, const std::string& path);
  void forget_dead_modules();

  const TorchReader& reader_;
  PoolMap& pools_;
  std::mutex mutex_;
  std::unordered_map<const PyObject*, Module> modules_;
  std::size_t modules_after_sweep_ = 0;
  std::uint64_t modules_met_ = 0;  ///< The GIL guards it.
};

}  // namespace ptxstep
