#pragma once

// Puts a birth into words.

#include "capture/protocol/birth.hpp"
#include "capture/supervisor/capture_log.hpp"

namespace ptxstep {

/// The written tensor that holds the birth's element, or null.
const Tensor* tensor_of(const Birth& birth);

/// Such as "aten::sub at train.py:41 wrote a NaN to out[5, 0]".
std::string headline_of(const Birth& birth);

Finding finding_for(const Birth& birth, bool has_grad_scaler);

/// Says how a second run would record a birth that could not be saved.
void add_second_run(Birthplace& place, const Birth& birth);

}  // namespace ptxstep
