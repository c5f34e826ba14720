#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// Searches every block that diverges for the first difference that is not allowed. The report gets
/// a note of the allowed differences, and its `problem` lists whatever was left unchecked.
std::optional<Divergence> find_unexplained(Inquiry& inquiry, Pairing& sides);

}  // namespace ptxstep
