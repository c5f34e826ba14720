#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "investigate/sweep/results.hpp"
#include "investigate/sweep/runner.hpp"

namespace ptxstep::sweep {

/// Decides whether the kernel's inexact instructions explain a difference, by running the kernel on
/// the CPU with their errors injected. A difference is never excused just for being small.
class RoundingModel {
 public:
  RoundingModel(const Launch& captured, const Table& table, Results& results, Runner& runner)
      : captured_(captured), table_(table), results_(results), runner_(runner) {}

  Gap gap(const Row& a, const Row& b);

  /// Two runs whose errors are opposite.
  using Trial = std::pair<Outcome, Outcome>;

 private:
  /// With `is_between_compilers`, `fma` is perturbed too, since another compiler may not fuse it.
  const std::vector<Trial>& trials_of(const Launch& launch, bool is_between_compilers);
  Gap measure(std::size_t a, std::size_t b, const std::vector<const Trial*>& trials);

  const Launch& captured_;
  const Table& table_;
  Results& results_;
  Runner& runner_;
  std::map<std::tuple<Digest, bool, bool>, std::vector<Trial>> trials_;
  using Builds = std::pair<const Launch*, const Launch*>;
  std::map<std::tuple<std::size_t, std::size_t, Builds>, Gap> gaps_;
};

}  // namespace ptxstep::sweep
