#include "harness/data/array.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/data/text_file.hpp"

namespace ptxstep {
namespace {

/// Refuses text and known formats, which would otherwise be read as meaningless raw numbers.
void refuse_other_formats(const File& file, ElementType type) {
  const std::string extension = to_lower(file.path().extension().string());
  if (size_of(type) == 1 || is_among(extension, {".bin", ".raw"})) {
    return;
  }
  std::string start(std::min(file.size(), 4 * kib), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  // Small integers look just like UTF-16 or UTF-32 that has no byte order mark, so that is no text.
  start = start.find('\0') < 2 ? "" : to_utf8(start).value_or("");
  const auto is_text = [](char c) { return (c >= ' ' && c <= '~') || contains("\t\r\n", {&c, 1}); };
  if (start.size() >= 8 && start.find_first_of("\n\r\t ,;") != std::string::npos &&
      std::ranges::all_of(start, is_text)) {
    throw InputError("{}: it holds text; name it .txt to read it as a table, or .bin for its bytes",
                     file.path().string());
  }
  if (is_among(extension,
               {".xlsx", ".xls",     ".ods",     ".mat",    ".pt", ".pth", ".pkl", ".safetensors",
                ".h5",   ".hdf5",    ".parquet", ".json",   ".gz", ".zip", ".bz2", ".xz",
                ".zst",  ".feather", ".arrow",   ".pickle", ".nc", ".rds", ".jld2"})) {
    throw InputError(
        "{}: {} files are not read; save the array as .npy or .csv, or name it .bin for its bytes",
        file.path().string(), extension);
  }
}

}  // namespace

MutableByteSpan ArrayBuilder::append() {
  if (page_.size() == page_size) {
    flush();
  }
  const std::size_t size = size_of(type_);
  page_.resize(page_.size() + size);
  size_ += size;
  return MutableByteSpan(page_).last(size);
}

void ArrayBuilder::flush() {
  pages_.push_back(make_page(pages_.size(), page_));
  page_.clear();
}

Array ArrayBuilder::finish() {
  flush();
  return {
      .type = type_, .shape = {size_ / size_of(type_)}, .contents = Blob(size_, std::move(pages_))};
}

Blob repeat_element(ByteSpan element, std::uint64_t count) {
  const std::uint64_t size = count * element.size();
  if (is_all_zero(element)) {
    return Blob(size);
  }
  Bytes pattern(std::min(size, page_size));
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    pattern[i] = element[i % element.size()];
  }
  std::vector<Blob::Page> pages(divide_up(size, page_size), make_page(0, pattern));
  if (size % page_size != 0) {
    pages.back() = make_page(0, ByteSpan(pattern).first(size % page_size));
  }
  for (std::size_t i = 0; i < pages.size(); ++i) {
    pages[i].index = i;
  }
  return Blob(size, std::move(pages));
}

Array read_raw_array(const fs::path& path, ElementType type) {
  const File file = File::open_for_reading(path);
  const std::uint64_t size = file.size();
  if (size > max_array_bytes) {
    throw InputError("{}: it is larger than the limit of {}", path.string(),
                     format_size(max_array_bytes));
  }
  refuse_other_formats(file, type);
  if (size % size_of(type) != 0) {
    throw InputError("{}: its {} are not a whole number of {} elements", path.string(),
                     counted(size, "byte"), to_string(type));
  }
  const auto read_page = [&](std::uint64_t offset, MutableByteSpan page) {
    file.read_at(offset, page);
  };
  return {
      .type = type, .shape = {size / size_of(type)}, .contents = Blob::generate(size, read_page)};
}

}  // namespace ptxstep
