#pragma once

#include <map>

#include "investigate/step/tracer.hpp"
#include "ptx/trace/instrument.hpp"

namespace ptxstep {

/// Runs a side's launch again with instrumented PTX. Each such run must give the untraced run's
/// result, unless the untraced run is not repeatable.
class LiveTracer final : public Tracer {
 public:
  LiveTracer(const Side& side, std::shared_ptr<const ptx::TracedKernel> kernel, ptx::Detail detail);

  Blob hashes() override;
  std::optional<Blob> hashes_within(std::size_t buffer, ByteRange bytes) override;
  std::vector<ThreadRecords> records(ThreadRange threads) override;
  bool is_light() const override { return detail_ != ptx::Detail::Everything; }

  /// Returns the side's fault with the thread, instruction and address that a GPU leaves out.
  std::optional<Finding> locate_fault();
  /// The kernel's time in the last run.
  std::optional<double> milliseconds() const { return milliseconds_; }

 private:
  /// Runs instrumented code, and returns its trace buffer of `size` bytes.
  Blob run(std::shared_ptr<const Code>& code, ptx::TraceControl control, std::uint64_t size,
           const std::vector<Dim3>& blocks = {});
  std::shared_ptr<const Code> code_from(const std::string& ptx) const;
  Blob hash(const std::string& variable, std::uint64_t first, std::uint64_t count);
  std::vector<Dim3> blocks_to_run(ThreadRange threads) const;
  void move_variables_back(const Blob& data, std::vector<ThreadRecords>& threads) const;

  const Side& side_;
  std::shared_ptr<const ptx::TracedKernel> kernel_;
  ptx::Detail detail_;
  ptx::TraceTarget target_;
  std::map<std::string, std::shared_ptr<const Code>> hashing_;  // By watched variable.
  std::shared_ptr<const Code> recording_;
  std::optional<Blob> hashes_;
  std::optional<double> milliseconds_;
};

}  // namespace ptxstep
