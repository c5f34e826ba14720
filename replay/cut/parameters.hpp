#pragma once

// The parameters that `--redact` may replace, and their stand-ins.

#include "replay/buffers/parameter_fields.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// Returns the field's type if it is a floating-point type.
std::optional<ElementType> float_type_of(const ParameterField& field);

/// Returns the integer fields that may hold the user's data. Integers that could be sizes are
/// excluded, since a fix is likely to test a size that the faulty code ignores.
std::vector<ParameterField> payload_integers(const Launch& launch);

/// Returns a copy of the launch in which every byte of `fields` is `byte`.
Launch with_replaced_parameters(Launch launch, std::span<const ParameterField> fields,
                                std::byte byte);

/// Returns the replaced fields that may affect what changed code does. Floats that the recorded
/// code also loads are excluded: they are treated like its input data.
std::vector<ParameterField> parameters_to_probe(const Launch& recorded);

}  // namespace ptxstep
