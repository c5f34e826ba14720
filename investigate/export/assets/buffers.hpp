#pragma once

// Filling a launch's buffers, and comparing them with the recording afterwards.

#include <cstring>

#include "addresses.hpp"
#include "module.hpp"

template <typename T>
T value_at(const unsigned char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline bool is_all_zero(const Bytes& bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::equal(bytes.begin() + 1, bytes.end(), bytes.begin()));
}

inline std::string element_text(const Buffer& buffer, const unsigned char* bytes) {
  const std::string type = buffer.type;
  char text[64];
  if (type == "f32") {
    std::snprintf(text, sizeof text, "%.9g", value_at<float>(bytes));
  } else if (type == "f64") {
    std::snprintf(text, sizeof text, "%.17g", value_at<double>(bytes));
  } else if (type == "i32") {
    std::snprintf(text, sizeof text, "%d", value_at<int>(bytes));
  } else {
    for (unsigned i = 0; i < buffer.element_size; ++i) {
      std::snprintf(text + 2 * i, 3, "%02x", bytes[buffer.element_size - 1 - i]);
    }
    return std::string("0x") + text;
  }
  return text;
}

/// The driver chooses where a module's variables lie, and with `relocate` where all buffers do.
/// Each aligned 8-byte word that points into a buffer that has moved is moved with it.
class Buffers {
 public:
  Buffers(const Launch& launch, Module& module, bool relocate) : launch_(launch), module_(module) {
    for (const Buffer& buffer : launch.buffers) {
      CUdeviceptr address = buffer.address;
      if (buffer.symbol != nullptr) {
        address = module.address_of(buffer);
      } else if (relocate && buffer.size != 0) {
        const std::uint64_t misalignment = buffer.address % 256;
        CHECKED(cuMemAlloc, &allocations_.emplace_back(), misalignment + buffer.size);
        address = allocations_.back() + misalignment;
      }
      if (address != 0 && buffer.size != 0) {
        placed_.push_back({&buffer, address});
        any_moved_ = any_moved_ || address != buffer.address;
      }
    }
    std::sort(placed_.begin(), placed_.end(),
              [](Placed a, Placed b) { return a.buffer->address < b.buffer->address; });
  }

  void move_pointers(Bytes& bytes) const {
    if (!any_moved_ || is_all_zero(bytes)) {
      return;
    }
    for (std::size_t at = 0; at + 8 <= bytes.size(); at += 8) {
      const std::uint64_t word = moved(value_at<std::uint64_t>(&bytes[at]));
      std::memcpy(&bytes[at], &word, sizeof word);
    }
  }

  void fill() const {
    for (const Placed placed : placed_) {
      const Contents before(placed.buffer->before);
      for (std::uint64_t offset = 0; offset < placed.buffer->size; offset += piece_size) {
        Bytes bytes = before.read(offset, std::min(piece_size, placed.buffer->size - offset));
        move_pointers(bytes);
        keep_loader_words(placed, offset, bytes);
        CHECKED(cuMemcpyHtoD, placed.address + offset, bytes.data(), bytes.size());
      }
    }
  }

  /// A line for each buffer that is not as the recording has it after the launch.
  std::vector<std::string> differences() const {
    std::vector<std::string> lines;
    for (const Placed placed : placed_) {
      if (std::string line = difference(placed); !line.empty()) {
        lines.push_back(line);
      }
    }
    return lines;
  }

  /// Such as "4 bytes past the end of x".
  std::string describe_stray(std::uint64_t address) const {
    std::uint64_t minimum = UINT64_MAX;
    std::string text;
    for (const Placed placed : placed_) {
      const bool is_past = address >= placed.address;
      const std::uint64_t distance =
          is_past ? address - placed.address - placed.buffer->size : placed.address - address;
      if (distance < minimum) {
        minimum = distance;
        text = (distance == 0 ? "just" : std::to_string(distance) + " bytes") +
               (is_past ? " past the end of " : " before ") + placed.buffer->name;
      }
    }
    return text;
  }

  void release() const {
    for (const CUdeviceptr allocation : allocations_) {
      CHECKED(cuMemFree, allocation);
    }
  }

 private:
  struct Placed {
    const Buffer* buffer;
    CUdeviceptr address;
  };

  /// The address just past a buffer's end belongs to it too, unless another starts there.
  std::uint64_t moved(std::uint64_t word) const {
    if (word < placed_.front().buffer->address) {
      return word;
    }
    const Placed holder = *(std::upper_bound(placed_.begin(), placed_.end(), word,
                                             [](std::uint64_t address, Placed each) {
                                               return address < each.buffer->address;
                                             }) -
                            1);
    const std::uint64_t offset = word - holder.buffer->address;
    return offset <= holder.buffer->size ? holder.address + offset : word;
  }

  /// `bytes` are the buffer's from `offset` on. A word that the kernel replaced is left alone.
  void keep_loader_words(Placed placed, std::uint64_t offset, Bytes& bytes) const {
    for (const std::uint64_t at : placed.buffer->loader_words) {
      if (at >= offset && at + 8 <= offset + bytes.size()) {
        const std::uint64_t as_loaded = module_.word_as_loaded(placed.address + at);
        Bytes recorded = Contents(placed.buffer->before).read(at, 8);
        if (at % 8 == 0) {
          move_pointers(recorded);
        }
        if (std::equal(recorded.begin(), recorded.end(), &bytes[at - offset])) {
          std::memcpy(&bytes[at - offset], &as_loaded, sizeof as_loaded);
        }
      }
    }
  }

  /// Both hold the memory from the recorded address `start` on.
  void undo_ignored(std::uint64_t start, const Bytes& recorded, Bytes& actual) const {
    for (const Range ignored : launch_.ignored) {
      const std::uint64_t begin = std::max(start, ignored.begin);
      const std::uint64_t end = std::min(start + actual.size(), ignored.end);
      if (begin < end) {
        std::memcpy(&actual[begin - start], &recorded[begin - start], end - begin);
      }
    }
  }

  std::string difference(Placed placed) const {
    const Buffer& buffer = *placed.buffer;
    const Contents after(buffer.after);
    std::uint64_t count = 0;
    std::string first;
    for (std::uint64_t offset = 0; offset < buffer.size; offset += piece_size) {
      const Bytes recorded = after.read(offset, std::min(piece_size, buffer.size - offset));
      Bytes actual(recorded.size());
      CHECKED(cuMemcpyDtoH, actual.data(), placed.address + offset, actual.size());
      undo_ignored(buffer.address + offset, recorded, actual);
      if (actual == recorded) {
        continue;
      }
      Bytes expected = recorded;
      move_pointers(expected);
      keep_loader_words(placed, offset, expected);
      // A result may look like a pointer and be none, and then it does not move.
      const auto matches = [&](const Bytes& other, std::size_t at) {
        return std::memcmp(&actual[at], &other[at], buffer.element_size) == 0;
      };
      for (std::size_t at = 0; at < actual.size(); at += buffer.element_size) {
        if (!matches(expected, at) && !matches(recorded, at) && count++ == 0) {
          first = "[" + std::to_string((offset + at) / buffer.element_size) + "] is " +
                  element_text(buffer, &actual[at]) + ", and was recorded as " +
                  element_text(buffer, &recorded[at]);
        }
      }
    }
    if (count == 0) {
      return "";
    }
    return std::string(buffer.name) + ": " + std::to_string(count) + " of " +
           std::to_string(buffer.size / buffer.element_size) + " " + buffer.type +
           " elements differ; " + buffer.name + first;
  }

  const Launch& launch_;
  Module& module_;
  std::vector<Placed> placed_;
  std::vector<CUdeviceptr> allocations_;
  bool any_moved_ = false;
};
