#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "ptx/container/image_kind.hpp"
#include "ptx/container/module_info.hpp"

// An image is whatever the driver loads as a module: PTX, a cubin or a fatbin.

namespace ptxstep::ptx {

ImageKind image_kind(ByteSpan image);

/// Returns the bytes of an image that a program passed to the driver, or none if it is
/// unrecognised. The runtime's wrapper is followed to its fatbin, and PTX comes without its NUL.
/// With no size to check against, this trusts the image's headers as far as the driver does.
ByteSpan image_at(const void* pointer);

/// Returns the fatbins that were linked into the image at `pointer`, if it is a wrapper that lists
/// them, as with `nvcc -rdc`. They have the PTX that the linked image lacks. Reads only headers.
std::vector<ByteSpan> unlinked_images_at(const void* pointer);

/// Whether the image is of that kind, or is a fatbin with an entry of that kind.
bool image_holds(ByteSpan image, ImageKind kind);

/// The cubins that a GPU of `architecture` would load, or else those of the nearest target.
std::vector<Bytes> cubins_in(ByteSpan image, int architecture);

/// Returns the PTX modules of the highest target not above `architecture`, or else of the lowest
/// target. For an image with no PTX, returns any PTX that its cubins embed.
std::vector<std::string> ptx_in(ByteSpan image, int architecture);

/// Describes the cubins that a GPU of `architecture` would load, or else the PTX, or else any
/// cubin. Other kinds of entry are skipped, so a fatbin with only those appears empty.
ModuleInfo describe_image(ByteSpan image, int architecture);

}  // namespace ptxstep::ptx
