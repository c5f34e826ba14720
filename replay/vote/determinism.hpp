#pragma once

// Whether a launch must give one result on every sound device of a model.

#include "snapshot/model/outcome.hpp"

namespace ptxstep::vote {

struct Determinism {
  enum class Kind : std::uint8_t {
    Unknown,
    Shown,           ///< The checkers ran it, and found nothing that could change its result.
    VariesByDesign,  ///< As with float atomics.
    Undefined,       ///< It has a race, or reads what nothing wrote.
  };

  Kind kind = Kind::Unknown;
  std::string reason;              ///< Empty if it is shown.
  std::optional<Finding> finding;  ///< What makes it undefined.
};

/// Why the kernel's results may vary by design, such as "it uses atomics whose order matters", or
/// nothing. It only reads the code that a GPU of that architecture would run.
std::string reason_to_vary(const Launch& launch, int architecture);

/// Runs the launch on the CPU under the checkers, for at most `seconds`.
Determinism check_determinism(const Launch& launch, double seconds);

}  // namespace ptxstep::vote
