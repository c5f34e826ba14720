#pragma once

#include <set>
#include <string_view>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Finds the kernels that call through a function pointer from before their launch: a parameter, or
/// one that was stored in memory. Such a pointer holds for one loading of the module only. Those in
/// initialisers, vtables among them, are the loader's, and those that the kernel takes are fresh.
class StoredCallFinder {
 public:
  /// The module must outlive it.
  explicit StoredCallFinder(const Module& module);

  /// Where the code leaves it open, as when pointers of both sorts share memory, the answer is no.
  bool calls_stored_pointer(const Function& kernel) const;

 private:
  const Module& module_;
  std::set<std::string_view> tables_;  ///< Variables whose addresses only the loader sets.
};

}  // namespace ptxstep::ptx
