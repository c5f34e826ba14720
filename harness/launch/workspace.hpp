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
  /// Returns the buffer's place, which PointerSpec::buffer refers to.
  std::size_t add_buffer(const BufferSpec& spec);
  const std::vector<Buffer>& buffers() const { return buffers_; }

  /// Checks the shape and the arguments, and adds to `warnings` what is odd but allowed. The launch
  /// holds only the buffers that its arguments name, and must be made anew to run.
  Launch plan_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                     const LaunchSpec& spec, std::vector<std::string>& warnings);

  /// A planned launch, over the memory that it can reach as that is now. It also holds what no
  /// launch has held or been planned to, so that a snapshot has everything.
  Launch make_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                     const LaunchSpec& spec);

  /// Whether the launch went wrong in a buffer that it did not hold, as it may through a pointer
  /// that was stored in disguise. It must then be made again, and from now on launches hold all.
  bool widen_after(const Launch& launch, const Outcome& outcome);

  /// Keeps what the launch changed.
  void apply(const Launch& launch, const Outcome& outcome);

 private:
  using Places = std::set<std::size_t>;
  /// A module's variables get their initial values on its first use.
  struct ModuleVariables {
    std::map<std::string, std::size_t, std::less<>> places;  ///< By symbol.
    /// Changed code may read them, so every launch holds those that any has written.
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
  BufferReach reach_;
  bool holds_all_ = false;
  std::map<std::shared_ptr<const Code>, ModuleVariables> variables_;
};

}  // namespace ptxstep
