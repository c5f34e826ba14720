#pragma once

#include <cmath>
#include <memory>
#include <mutex>
#include <span>

#include "capture/frameworks/common/call_site.hpp"
#include "capture/frameworks/common/pool_map.hpp"
#include "snapshot/model/operator.hpp"

namespace ptxstep {

/// A tensor as a framework holds it. The spans point into the framework's memory.
struct TensorView {
  const void* identity = nullptr;  ///< The framework's object.
  ByteRange storage;
  DeviceAddress address;
  ElementType type = ElementType::U8;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;

  Tensor copy() const;
  /// From its lowest byte to its highest.
  ByteRange extent() const;
};

/// Where an operator was called. The pointers are to things that are never destroyed.
struct OperatorPlace {
  const CallSite* site = nullptr;
  const std::string* module = nullptr;
  const CallSite* backward_call = nullptr;  ///< Where the program started the backward pass.
  const CallSite* forward = nullptr;
};

/// The user's line, as reports give it.
std::optional<HostLine> host_line_of(const OperatorPlace& place);

/// What the guest keeps of one call of an operator. Nearly all records are dropped unread, so this
/// is cheap to fill, and `describe` does the rest. One thread fills it, and any may describe it.
class OperatorRecord {
 public:
  /// What an operator calls a tensor. `word` is never destroyed.
  struct Argument {
    const std::string* word = nullptr;
    int list_index = -1;
    TensorRole role = TensorRole::Unstated;
  };

  struct Entry {
    Argument argument;
    const void* identity = nullptr;
    ByteRange storage;
    DeviceAddress address;
    ElementType type = ElementType::U8;
    std::uint32_t rank = 0;
    std::uint32_t first_dimension = 0;
    std::uint32_t depth = 0;  ///< Of the inner call that made it, or 0 if it is the operator's own.
    bool is_argument = false;
    PoolTime time = 0;
  };

  /// What the scalar arguments hold, as that of a fill may.
  struct Constants {
    bool has_nan = false;
    bool has_infinity = false;
    bool has_negative = false;
    bool has_unknown = false;  ///< A tensor on the host, other than a plain number.
    // These are magnitudes.
    double least = HUGE_VAL;
    double greatest = 0;

    void add(double number);
  };

  /// A record of one launch, which is an operator of its own. With no name it takes the kernel's.
  static std::shared_ptr<OperatorRecord> of_launch(const OperatorPlace& place,
                                                   const std::string* name = nullptr);

  /// Makes the record empty, and keeps its memory. Nothing else may refer to it.
  void reset(const std::string* name);

  void add_argument(const Argument& argument, const TensorView& tensor, PoolTime time);
  /// For a tensor whose storage is its block, or else itself.
  void add_argument(const Argument& argument, const Tensor& tensor, const PoolMap& pools);
  /// A result that is also an argument, as of an operator that works in place, is listed once.
  void add_result(const Argument& argument, const TensorView& tensor, PoolTime time);
  /// Adds the result of a call that the operator made, unless its storage is known already.
  void add_temporary(const Argument& argument, const TensorView& tensor, PoolTime time,
                     std::uint32_t depth);

  /// Null for a launch that goes by its kernel's name.
  const std::string* name() const { return name_; }
  bool is_one_launch() const { return is_one_launch_; }
  // These, up to `place`, are only for the thread that fills the record.
  const std::vector<Entry>& entries() const { return entries_; }
  TensorView view_of(const Entry& entry) const;
  /// Differs between calls that differ in name, place or the form of the tensors so far.
  std::uint64_t signature() const;
  Constants& constants() { return constants_; }
  const Constants& constants() const { return constants_; }
  /// Whether an argument wraps other tensors, so that `entries` lacks what it holds.
  bool& has_wrapper() { return has_wrapper_; }
  /// Whether the options left out a launch of it.
  bool& has_unchosen_launch() { return has_unchosen_launch_; }
  /// Set these before the record is shared.
  OperatorPlace& place() { return place_; }
  const OperatorPlace& place() const { return place_; }
  std::vector<JitArgument>& jit_arguments() { return jit_arguments_; }

  /// Leaves the id at 0.
  Operator describe(const PoolMap& pools) const;

  /// An operator's id is the number of the first of its launches that the supervisor heard of.
  std::uint64_t id_from(std::uint64_t sequence);
  std::optional<std::uint64_t> id() const;

 private:
  Entry entry_for(const Argument& argument, const TensorView& tensor, PoolTime time);

  mutable std::mutex mutex_;
  const std::string* name_ = nullptr;
  OperatorPlace place_;
  Constants constants_;
  bool is_one_launch_ = false;
  bool has_wrapper_ = false;
  bool has_unchosen_launch_ = false;
  std::optional<std::uint64_t> id_;
  std::vector<JitArgument> jit_arguments_;
  std::vector<Entry> entries_;
  std::vector<std::int64_t> dimensions_;  ///< Each entry's shape, and then its strides.
};

class HloOperation;

/// Who made a launch.
struct Caller {
  const CallSite* site = nullptr;
  std::shared_ptr<OperatorRecord> op;
  PoolTime pool_time = 0;
  const HloOperation* hlo = nullptr;  ///< Set if XLA did.
};

/// Returns a copy of the text that is never destroyed. Safe from any thread.
const std::string* intern(std::string_view text);

}  // namespace ptxstep
