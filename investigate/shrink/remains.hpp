#pragma once

#include "replay/result/shrunk_snapshot.hpp"

namespace ptxstep::shrink {

Remains list_remains(const Snapshot& snapshot);

}  // namespace ptxstep::shrink
