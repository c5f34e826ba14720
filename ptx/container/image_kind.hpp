#pragma once

namespace ptxstep::ptx {

enum class ImageKind { Ptx, Cubin, Fatbin, Unknown };

}  // namespace ptxstep::ptx
