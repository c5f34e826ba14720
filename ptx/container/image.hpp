#pragma once

#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "ptx/container/image_kind.hpp"
#include "ptx/container/module_info.hpp"

// An image is whatever the driver loads as a module: PTX, a cubin or a fatbin.

namespace ptxstep::ptx {

ImageKind image_kind(ByteSpan image);

/// The extent of an image that a program passed to the driver, or nothing if it is not recognised.
/// The runtime's wrapper is followed to its fatbin, and PTX comes without its NUL. With no size to
/// check against, this trusts the image's headers as far as the driver does.
ByteSpan image_at(const void* pointer);

/// The fatbins that were linked into the image at `pointer`, if that is a wrapper which lists them,
/// as those of `nvcc -rdc` do. They have the PTX that the linked image lacks. Reads only headers.
std::vector<ByteSpan> unlinked_images_at(const void* pointer);

/// Whether the image is of that kind, or is a fatbin with an entry of that kind.
bool image_holds(ByteSpan image, ImageKind kind);

/// The cubins that a GPU of `architecture` would load, or else those of the nearest target.
std::vector<Bytes> cubins_in(ByteSpan image, int architecture);

/// The PTX modules of the highest target not above `architecture`, or else of the lowest. An image
/// with none gives the PTX that its cubins embed, if they do.
std::vector<std::string> ptx_in(ByteSpan image, int architecture);

/// From the cubins that a GPU of `architecture` would load, or else from PTX, or else any cubin.
/// Entries of other kinds are passed over, so a fatbin that has only those is described as empty.
ModuleInfo describe_image(ByteSpan image, int architecture);

}  // namespace ptxstep::ptx
