#pragma once

// XLA wraps each HLO operation's work in an NVTX range, inside one for its module. The ranges carry
// the operation's text and the Python lines that it was traced at.

#include "capture/frameworks/common/kernel_arguments.hpp"
#include "capture/frameworks/common/operator_record.hpp"

namespace ptxstep {

constexpr std::string_view xla_nvtx_domain = "TSL";

/// What one of XLA's ranges says. The texts are never destroyed, and are null where it has none.
struct XlaRange {
  const char* title = nullptr;
  const char* instruction = nullptr;
  const char* called = nullptr;
  const char* locations = nullptr;
};

/// These follow this thread's ranges.
void push_xla_range(const XlaRange& range) noexcept;
void pop_xla_range() noexcept;

/// An instruction of a compiled module. It is never destroyed.
class HloOperation {
 public:
  /// The one whose work this thread is issuing, or null. Safe from any thread.
  static const HloOperation* current();

  HloOperation(const XlaRange& module, const XlaRange& thunk);

  const std::string* name() const { return name_; }
  /// JAX's name for its scope, such as "jit(step)/mul", or else its module's name.
  const std::string* scope() const { return scope_; }
  /// Where the user's compiled function has it, or null if that is not known.
  const CallSite* site() const { return site_ ? &*site_ : nullptr; }

  /// Adds its tensors, if the arguments are those of its own kernel.
  void add_arguments(const KernelArguments& arguments, const PoolMap& pools,
                     OperatorRecord& record) const;

 private:
  const std::string* name_;
  const std::string* scope_;
  std::optional<CallSite> site_;
  std::vector<Tensor> tensors_;
  std::vector<const std::string*> words_;  ///< What it calls each of `tensors_`.
};

}  // namespace ptxstep
