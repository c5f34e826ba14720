#pragma once

#include <optional>

#include "base/files.hpp"
#include "harness/data/array.hpp"

namespace ptxstep {

/// Whether the file starts as a .npy file does.
bool has_npy_magic(const fs::path& path);

/// Reads a .npy file as little-endian elements in C order, however it stores them; bool is u8.
/// `type`, if given, must be the file's, or a type that NumPy lacks and whose bits the file holds.
Array read_npy(const fs::path& path, std::optional<ElementType> type = std::nullopt);

/// Like read_npy, but reads only the header and returns zeros for the contents.
Array describe_npy(const fs::path& path, std::optional<ElementType> type);
/// Returns the file's element type, or nullopt if the file does not say, as for most of ml_dtypes'.
std::optional<ElementType> npy_element_type(const fs::path& path);

/// The type itself if NumPy has it, or else the unsigned type that holds its bits.
ElementType npy_type_for(ElementType type);
/// The header's `descr` for a type that NumPy has, with its quotes, such as '<f4'.
std::string npy_description(ElementType type);
/// All that comes before an array's data.
std::string npy_header(std::string_view description, const std::vector<std::uint64_t>& shape,
                       bool is_column_major = false);

/// Writes a one-dimensional array. Types that NumPy lacks are written as their bits, in unsigned
/// integers. Contents that are not a whole number of elements are written as u8.
void write_npy(const File& file, ElementType type, const Blob& contents);

}  // namespace ptxstep
