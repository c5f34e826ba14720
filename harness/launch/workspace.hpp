#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/launch/buffer_reach.hpp"
#include "harness/model/outcome.hpp"
#include "harness/spec/spec.hpp"

namespace ptxstep {

/// The memory that a series of launches runs over. Its addresses are the same on every machine.
class Workspace {
 public:
  /// Returns the buffer's place, which PointerSpec::buffer refers to.
  std::size_t add_buffer(const BufferSpec& spec);
  const std::vector<Buffer>& buffers() const { return buffers_; }
  /// From now on each launch holds only the buffers that it can reach. They must be the spec's.
  void hold_only_reached_buffers(const Spec& spec) { reach_.emplace(spec, buffers_); }

  /// A launch of `kernel` over the memory as it is now. Checks the shape and the arguments, and
  /// adds to `warnings` what is odd but allowed.
  Launch make_launch(const std::shared_ptr<const Code>& code, const std::string& kernel,
                     const LaunchSpec& spec, std::vector<std::string>& warnings);

  /// Keeps what the launch changed.
  void apply(const Launch& launch, const Outcome& outcome);

 private:
  std::size_t add(Buffer buffer);
  std::vector<Buffer> buffers_for(const std::shared_ptr<const Code>& code, const LaunchSpec& spec);
  /// The places of the module's variables, which get their initial values on first use.
  const std::vector<std::size_t>& variables_of(const std::shared_ptr<const Code>& code);

  std::vector<Buffer> buffers_;  ///< By rising address.
  std::set<std::string> names_;
  std::optional<BufferReach> reach_;
  std::map<std::shared_ptr<const Code>, std::vector<std::size_t>> variables_;
};

}  // namespace ptxstep
