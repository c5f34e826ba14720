#pragma once

// ptxstep's public C++ interface: compile, launch, save, load, replay and diff.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace ptxstep::api {

/// Thrown when an operation fails. A kernel's fault is not an Error: it is a finding in a Report.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The fields have the names of the keys in the JSON that the commands print.
struct Finding {
  std::string kind;
  std::string message;
  std::optional<std::uint64_t> launch{};
  std::string kernel{};
  std::string file{};
  std::optional<std::uint32_t> line{};
  std::string buffer{};
  std::optional<std::int64_t> index{};
  std::optional<std::uint64_t> count{};
  std::string tensor{};  ///< The tensor's name. If set, `index` counts from its first element.
};

struct Report {
  std::string status;             ///< "ok", "differs", "fault" or "error".
  std::vector<Finding> findings;  ///< The first cause comes first.
  std::string text;               ///< As the commands print it.
  std::string json;

  bool ok() const { return status == "ok"; }
};

/// Values are compared bit for bit unless a field is set. Integers must always be equal.
struct Tolerance {
  std::optional<std::uint64_t> ulp{};
  std::optional<double> rtol{};
  std::optional<double> atol{};
};

/// Code to launch kernels from. It is compiled when it is first launched, for that device.
struct Module {
  /// A .cu, .ptx, .cubin or .fatbin file; or, with `source`, only a name for messages.
  std::filesystem::path file{};
  std::optional<std::string> source{};  ///< CUDA C++.
  std::map<std::string, std::string> defines{};
  std::vector<std::string> options{};  ///< Options for NVRTC.
};

struct Shape {
  std::array<std::uint32_t, 3> grid{1, 1, 1};  ///< A 0 in y or z stands for 1, so {64} will do.
  std::array<std::uint32_t, 3> block{1, 1, 1};
  std::uint32_t shared_bytes = 0;
};

/// The name of T's element type in a spec, such as "f32".
template <typename T>
std::string element_type_name() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  const char* integer = std::is_signed_v<T> ? "i" : "u";
  return (std::is_floating_point_v<T> ? "f" : integer) + std::to_string(8 * sizeof(T));
}

/// A buffer of a Session.
struct Buffer {
  std::string name;
  std::uint64_t address = 0;

  /// A device pointer, to put in a struct argument. The host must not dereference it.
  template <typename T>
  T* pointer() const {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
};

/// A kernel argument: a buffer, a number, or a struct to be copied as it is.
class Argument {
 public:
  Argument(const Buffer& buffer) : Argument(buffer.pointer<void>()) {}

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  Argument(const T& value) : bytes_(sizeof(T)) {
    std::memcpy(bytes_.data(), static_cast<const void*>(&value), bytes_.size());
    if constexpr (std::is_arithmetic_v<T>) {
      type_ = element_type_name<T>();
    } else if constexpr (std::is_pointer_v<T>) {
      type_ = "pointer";
    }
  }

  const std::vector<std::byte>& bytes() const { return bytes_; }
  const std::string& type() const { return type_; }  ///< Empty for a struct.

 private:
  std::vector<std::byte> bytes_;
  std::string type_;
};

/// Launches in order, with their outcomes.
class Snapshot {
 public:
  /// Opens a snapshot's folder, or the file that `ptxstep pack` makes of it.
  static Snapshot load(const std::filesystem::path& folder);
  void save(const std::filesystem::path& folder, bool overwrite = false) const;

  std::size_t size() const;
  /// A buffer's contents after a launch, or before it. For a tensor's name, its elements in C
  /// order.
  std::vector<std::byte> read_bytes(std::size_t launch, const std::string& buffer,
                                    bool before = false) const;

  /// `device` is "auto", "cpu", "gpu" or "gpu:N".
  Report replay(const std::string& device = "auto", const Tolerance& tolerance = {}) const;
  Report diff(const Snapshot& other, const Tolerance& tolerance = {}) const;

 private:
  friend class Session;
  struct [[gnu::visibility("hidden")]] State;
  explicit Snapshot(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

/// Buffers on one device, and a record of every launch over them. Use it from one thread at a time.
class Session {
 public:
  explicit Session(const std::string& device = "auto");
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// `type` is a spec's name for the elements, such as "bf16".
  Buffer buffer(const std::string& name, const std::string& type,
                std::span<const std::byte> contents);

  template <typename T>
  Buffer buffer(const std::string& name, const std::vector<T>& contents) {
    return buffer(name, element_type_name<T>(), std::as_bytes(std::span(contents)));
  }

  /// `kernel` is plain, mangled, or a C++ name such as "ns::scale<float, 4>". The arguments are
  /// checked against its signature first. A launch that faults changes no buffer.
  Report launch(const Module& module, const std::string& kernel, const Shape& shape,
                const std::vector<Argument>& arguments);

  std::vector<std::byte> read_bytes(const Buffer& buffer) const;

  template <typename T>
  std::vector<T> read(const Buffer& buffer) const {
    const std::vector<std::byte> bytes = read_bytes(buffer);
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) {
      std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
    }
    return values;
  }

  /// The launches so far.
  Snapshot snapshot() const;

 private:
  struct [[gnu::visibility("hidden")]] State;
  std::unique_ptr<State> state_;
};

}  // namespace ptxstep::api

#pragma GCC visibility pop
