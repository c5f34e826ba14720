#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "investigate/sweep/table.hpp"

namespace ptxstep::sweep {

/// Where a difference comes from. Of several, the one listed first here is the verdict.
enum class Stage {
  HostFault,
  Race,
  UnwrittenMemory,
  KernelFault,
  Noise,
  Optimiser,
  Binary,
  FrontEnd,
  Recording,
  Unknown,
  Contraction,
  FlushToZero,
  Approximation,
  FastMath,
  NanBits,
  None,
};

/// Which the evidence blames for a difference in the front end.
enum class Suspect { Either, Compiler, Source };

/// The name in JSON, such as "front-end".
std::string_view to_string(Stage stage);
std::string_view to_string(Suspect suspect);

struct Diagnosis {
  Stage stage = Stage::None;
  std::string message;
  /// Indices of the rows that show the cause: one that has the effect, and one that does not.
  std::optional<std::size_t> odd_row;
  std::optional<std::size_t> plain_row;
  Gap gap = Gap::None;
  Suspect suspect = Suspect::Either;
};

/// Returns a short title for the text report.
std::string_view headline(const Diagnosis& diagnosis);

/// Every cause that the table shows, the one that matters most first. There is at least one.
std::vector<Diagnosis> diagnose_sweep(const Table& table);

}  // namespace ptxstep::sweep
