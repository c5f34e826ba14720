#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "harness/launch/buffer_reach.hpp"
#include "harness/spec/spec.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

/// The memory that a series of launches runs over. Its addresses are the same on every machine.
class Workspace {
 public:
  /// Returns the buffer's index, which PointerSpec::buffer refers to.
  std::size_t add_buffer(const BufferSpec& spec);
  const std::vector<Buffer>& buffers() const { return buffers_; }

  /// Checks the shape and the arguments, and adds to `warnings` what is odd but allowed. The result
  /// holds only the buffers that its arguments name; make_launch gives a launch that can run.
  Launch plan_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                     const LaunchSpec& spec, std::vector<std::string>& warnings);

  /// Builds a planned launch, with the current contents of the buffers that it can reach. Buffers
  /// that no launch has held or plans to hold are added too, so that a snapshot has everything.
  Launch make_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                     const LaunchSpec& spec);

  /// Returns true if the launch failed in a buffer that it did not hold, as it may through an
  /// encoded pointer. The caller must then make it again, and every launch will hold all buffers.
  bool widen_after(const Launch& launch, const Outcome& outcome);

  /// Keeps what the launch changed.
  void apply(const Launch& launch, const Outcome& outcome);

 private:
  using Places = std::set<std::size_t>;
  /// A module's variables get their initial values on its first use.
  struct ModuleVariables {
    std::map<std::string, std::size_t, std::less<>> places;  ///< By symbol.
    /// The variables that any launch has written. Each later launch of the module holds them, since
    /// a replay with changed code may read them.
    Places written;
    bool has_run = false;
  };

  std::size_t add(Buffer buffer);
  ModuleVariables& variables_of(const std::shared_ptr<const Code>& code);
  Launch launch_without_buffers(const std::shared_ptr<const Code>& code, const std::string& kernel,
                                const LaunchSpec& spec) const;
  Places named_by(const Launch& launch) const;
  Places reached_by(const Launch& launch);
  void add_index_buffers(Places& places) const;

  std::vector<Buffer> buffers_;                ///< By rising address.
  std::map<std::string, std::size_t> places_;  ///< By name.
  Places unclaimed_;                           ///< Never held by a launch, nor planned to be.
  std::vector<Buffer> heap_;                   ///< What malloc has given out on the CPU.
  BufferReach reach_;
  bool holds_all_ = false;
  std::map<std::shared_ptr<const Code>, ModuleVariables> variables_;
};

}  // namespace ptxstep
