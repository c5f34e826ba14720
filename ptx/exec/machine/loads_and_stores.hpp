#pragma once

#include "ptx/exec/program/op.hpp"

// Slots: the address, and then each of `modes.count` elements.

namespace ptxstep::ptx {

Handler load_handler(Type type);
Handler store_handler(Type type);

}  // namespace ptxstep::ptx
