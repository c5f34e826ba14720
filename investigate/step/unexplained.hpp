#pragma once

#include "investigate/step/divergence.hpp"
#include "investigate/step/inquiry.hpp"
#include "investigate/step/pairing.hpp"

namespace ptxstep {

/// Goes through every block that diverges, past the differences that are allowed, to the first that
/// is not. The report gets notes of the former, and as its problem whatever was left unchecked.
std::optional<Divergence> find_unexplained(Inquiry& inquiry, Pairing& sides);

}  // namespace ptxstep
