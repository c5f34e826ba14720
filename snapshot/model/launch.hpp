#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "base/element_type.hpp"
#include "base/geometry.hpp"
#include "base/texture.hpp"
#include "snapshot/model/code.hpp"
#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// One scalar or pointer inside a parameter.
struct Field {
  std::string name;          ///< Such as "dims.n". Empty if it is the whole parameter, or unnamed.
  std::uint32_t offset = 0;  ///< From the start of its parameter.
  ElementType type = ElementType::U64;
  bool is_pointer = false;
};

struct Parameter {
  std::string name;          ///< Empty if unknown.
  std::uint32_t offset = 0;  ///< In the launch's parameter bytes.
  std::uint32_t size = 0;
  std::vector<Field> fields;  ///< Empty if unknown, as in a captured launch.
};

enum class MemoryKind { Device, Managed, PinnedHost, DeviceVariable, ConstantVariable, Heap };

/// The byte that fills a buffer with no contents: NaN in every floating-point type.
constexpr std::byte poison_byte{0xFF};

/// What a buffer's start and end are those of.
enum class Bounds : std::uint8_t {
  Allocation,  ///< What the driver gave out, which a program may have divided.
  Block,       ///< Exactly what the program asked its pool for: the storage of its tensors.
  Margin,      ///< A little of the pool beside a block, kept so that an overrun replays.
};

/// A piece of memory or a module variable, with its contents just before a launch.
struct Buffer {
  std::string name;  ///< Within a snapshot, one name always means one allocation.
  DeviceAddress address;
  MemoryKind kind = MemoryKind::Device;
  Blob contents;
  std::optional<ElementType> type;  ///< Set only where it was declared, never inferred.
  std::string view;
  std::string symbol;     ///< A variable's name in its module.
  bool poisoned = false;  ///< The buffer began uninitialised.
  Bounds bounds = Bounds::Allocation;

  std::uint64_t size() const { return contents.size(); }
  bool is_variable() const {
    return kind == MemoryKind::DeviceVariable || kind == MemoryKind::ConstantVariable;
  }
};

struct GridAndBlock {
  Dim3 grid;
  Dim3 block;

  friend bool operator==(const GridAndBlock&, const GridAndBlock&) = default;
};

struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  std::optional<Dim3> cluster;
  bool cooperative = false;
  /// The values passed to the driver, set if `grid` and `block` were converted: see in_blocks.
  std::optional<GridAndBlock> given{};

  /// What the driver takes, and what a snapshot holds.
  GridAndBlock as_given() const { return given.value_or(GridAndBlock{grid, block}); }

  friend bool operator==(const LaunchShape&, const LaunchShape&) = default;
};

/// Zeroed memory that survives a fault. The device stores the log's address at `pointer`, which
/// lies in a buffer.
struct LaunchLog {
  DeviceAddress pointer;
  std::uint64_t size = 0;
};

/// Which earlier launches may still be running when a launch begins. By default, none.
struct LaunchOrder {
  std::uint64_t stream = 0;
  std::uint64_t position = 0;  ///< Among all the launches of its program or spec.
  /// For a programmatic dependent launch, the position of the one before it in its stream.
  std::optional<std::uint64_t> primary;
  /// For each other stream that is busy, the first position that is not known to have ended.
  std::map<std::uint64_t, std::uint64_t> overlaps;

  bool may_overlap(const LaunchOrder& earlier) const {
    const auto busy = overlaps.find(earlier.stream);
    return busy != overlaps.end() && earlier.position >= busy->second &&
           earlier.position < position;
  }
  friend bool operator==(const LaunchOrder&, const LaunchOrder&) = default;
};

/// The size of malloc's heap, unless the host changes it.
constexpr std::uint64_t default_heap_bytes = 8 * mib;

struct Cut;

/// All that a device needs to run one kernel once.
struct Launch {
  std::shared_ptr<const Code> code;
  std::string kernel;  ///< As the module names it, so usually mangled.
  LaunchShape shape;
  std::uint32_t stack_bytes = 0;  ///< The program's stack limit per thread; 0 for the default.
  std::uint64_t heap_bytes = 0;   ///< The size of malloc's heap; 0 if it is not known.
  LaunchOrder order;
  Bytes parameter_bytes;
  std::vector<Parameter> parameters;
  std::vector<Buffer> buffers;         ///< They never overlap.
  std::vector<Texture> textures;       ///< Their texels lie in the buffers.
  std::vector<std::string> gaps;       ///< Things that the kernel may use but were not recorded.
  std::optional<LaunchLog> log;        ///< Not saved in snapshots.
  std::shared_ptr<const Cut> cut;      ///< Null unless `shrink` made the launch.
  std::shared_ptr<const Operator> op;  ///< Null if no framework claims the launch.
  /// The recording GPU's architecture, which the CPU imitates, or 0. Not saved with the launch.
  int recorded_architecture = 0;
  int recorded_multiprocessors = 0;  ///< Likewise.
  std::uint64_t number = 0;  ///< Its place among its snapshot's or spec's launches. Likewise.

  const Buffer* find_buffer(std::string_view name) const;
  ByteSpan bytes_of(const Parameter& parameter) const {
    return ByteSpan(parameter_bytes).subspan(parameter.offset, parameter.size);
  }
};

/// A pointer, as a buffer of a launch and a byte offset into it.
struct BufferOffset {
  std::size_t buffer = 0;
  std::uint64_t offset = 0;
};

/// Finds the buffer that an address points into.
class AddressMap {
 public:
  explicit AddressMap(const std::vector<Buffer>& buffers);

  /// The address just past a buffer's end belongs to it too, unless another starts there.
  std::optional<BufferOffset> resolve(DeviceAddress address) const;
  /// The buffer that holds `address`, or else the nearest one.
  std::optional<std::size_t> nearest(DeviceAddress address) const;

 private:
  struct Range {
    DeviceAddress begin;
    DeviceAddress end;
    std::size_t buffer = 0;
  };
  std::vector<Range> ranges_;
};

/// For each buffer of a launch, its new address if it has moved.
using NewAddresses = std::vector<std::optional<DeviceAddress>>;

/// Relocates each aligned 8-byte word that points into a moved buffer.
void rebase_pointers(MutableByteSpan bytes, const AddressMap& from, const NewAddresses& to);

}  // namespace ptxstep
