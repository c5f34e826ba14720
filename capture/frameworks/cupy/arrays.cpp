#include "capture/frameworks/cupy/arrays.hpp"

#include <algorithm>
#include <ranges>

namespace ptxstep {
namespace {

constexpr std::uint64_t cupy_block_unit = 512;
/// A program that makes arrays and launches nothing must not build up long lists.
constexpr std::size_t max_new_objects = 256;

CupyArrays* watched_arrays = nullptr;

/// Most objects die young, so this searches from the end.
void remove_object(std::vector<const PyObject*>& objects, const PyObject* object) {
  const auto found = std::ranges::find(objects.rbegin(), objects.rend(), object);
  if (found != objects.rend()) {
    objects.erase(std::prev(found.base()));
  }
}

/// The lengths and strides with which a tensor goes through memory, with no dimension that merges
/// into the next or repeats an element. CuPy's own views of an array have the same.
std::vector<std::pair<std::uint64_t, std::int64_t>> walk_of(const Tensor& tensor) {
  std::vector<std::pair<std::uint64_t, std::int64_t>> walk;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    const std::uint64_t length = tensor.shape[i];
    const std::int64_t stride = tensor.strides[i];
    if (length == 1 || stride == 0) {
      continue;
    }
    if (!walk.empty() && walk.back().second == stride * static_cast<std::int64_t>(length)) {
      walk.back() = {walk.back().first * length, stride};
    } else {
      walk.emplace_back(length, stride);
    }
  }
  return walk;
}

/// Several arrays may start at one address: the user's, its base, and the views that CuPy made of
/// it for this launch, with merged or broadcast dimensions. `value` is the parameter.
std::optional<Tensor> users_array_among(const std::vector<const PyObject*>& arrays, ByteSpan value,
                                        const PoolMap& pools) {
  std::vector<Tensor> tensors;
  for (const PyObject* array : arrays) {
    if (std::optional<Tensor> tensor = tensor_of_cupy_array(array)) {
      tensors.push_back(std::move(*tensor));
    }
  }
  const auto passed = std::ranges::find_if(
      tensors.rbegin(), tensors.rend(),
      [&](const Tensor& tensor) { return tensor_in_carray(value, tensor.type) == tensor; });
  const bool is_bare_pointer = passed == tensors.rend();
  if (!is_bare_pointer) {
    std::erase_if(tensors, [type = passed->type, walk = walk_of(*passed)](const Tensor& tensor) {
      return tensor.type != type || walk_of(tensor) != walk;
    });
  }
  if (tensors.empty() ||
      std::ranges::count(tensors, tensors[0].type, &Tensor::type) != std::ssize(tensors)) {
    return std::nullopt;
  }
  const Tensor& best = *std::ranges::max_element(tensors, {}, [](const Tensor& tensor) {
    return std::tuple(tensor.extent().size(), std::ranges::count(tensor.strides, 0) == 0,
                      std::ranges::count_if(tensor.shape, [](auto length) { return length > 1; }));
  });
  // A bare pointer need not have come from a view that happens to start there, so such a view must
  // not become its bounds.
  const std::optional<PoolRange> block = pools.block_at(best.address);
  const bool ends_early = block && best.extent().end < block->end().value;
  return is_bare_pointer && ends_early ? std::nullopt : std::optional(best);
}

}  // namespace

template <typename Change>
void CupyArrays::guarded(const Change& change) noexcept {
  CupyArrays& self = *watched_arrays;
  self.pools_.guarded([&] {
    const std::lock_guard lock(self.mutex_);
    change(self);
  });
}

CupyArrays::CupyArrays(const CupyTypes& types, PoolMap& pools) : pools_(pools) {
  watched_arrays = this;
  // The program's first array is what has made CuPy allocate.
  for_each_instance(types.array, [&](const PyObject* array) { new_arrays_.push_back(array); });
  hook(types);
}

void CupyArrays::hook(const CupyTypes& types) {
  // A subclass has its own `tp_alloc`, and Cython calls its own classes' `tp_new` directly.
  static TypeSlots::New make_array = nullptr;
  static TypeSlots::Allocate make_block = nullptr;
  static TypeSlots::Destroy destroy_array = nullptr;
  static TypeSlots::Destroy destroy_block = nullptr;
  const TypeSlots array(types.array);
  const TypeSlots block(types.pooled_memory);
  make_array = std::exchange(array.make(), [](PyObject* type, PyObject* plain, PyObject* named) {
    PyObject* made = make_array(type, plain, named);
    guarded([&](CupyArrays& self) {
      if (self.new_arrays_.size() > max_new_objects) {
        self.take_new_objects();
      }
      if (made != nullptr) {
        self.new_arrays_.push_back(made);
      }
    });
    return made;
  });
  make_block = std::exchange(block.allocate(), [](PyObject* type, ssize_t items) {
    PyObject* made = make_block(type, items);
    if (made != nullptr) {
      guarded([&](CupyArrays& self) { self.new_blocks_.push_back(made); });
    }
    return made;
  });
  destroy_array = std::exchange(array.destroy(), [](PyObject* object) {
    guarded([&](CupyArrays& self) { self.remove_array(object); });
    destroy_array(object);
  });
  destroy_block = std::exchange(block.destroy(), [](PyObject* object) {
    guarded([&](CupyArrays& self) { self.remove_block(object); });
    destroy_block(object);
  });
}

bool CupyArrays::add_block(const PyObject* memory) {
  const ByteRange range = range_of_cupy_memory(memory);
  if (range.begin == 0 || range.is_empty()) {
    return false;
  }
  // A block that was freed by hand lives on as an object.
  auto next = blocks_by_address_.lower_bound(range.end);
  while (next != blocks_by_address_.begin() &&
         blocks_.at(std::prev(next)->second).range.overlaps(range)) {
    remove_block(std::prev(next)->second);
  }
  // If CuPy's pool draws on another that is known, that one's blocks stand.
  if (!pools_.segment_at({range.begin})) {
    blocks_[memory] = {range};
    blocks_by_address_[range.begin] = memory;
    pools_.add_segment({range.begin}, range.size());
    pools_.add_block({range.begin}, range.size());
  }
  return true;
}

bool CupyArrays::add_array(const PyObject* array) {
  const std::optional<CupyData> data = data_of_cupy_array(array);
  if (!data) {
    return false;
  }
  addresses_[array] = data->address.value;
  arrays_by_address_[data->address.value].push_back(array);

  const auto found = data->is_view ? blocks_.end() : blocks_.find(data->memory);
  if (const auto tensor = found != blocks_.end() ? tensor_of_cupy_array(array) : std::nullopt) {
    Block& block = found->second;
    const std::uint64_t used = tensor->extent().end - block.range.begin;
    if (used > block.used && align_up(used, cupy_block_unit) == block.range.size()) {
      block.used = used;
      pools_.add_block({block.range.begin}, used);
    }
  }
  return true;
}

void CupyArrays::remove_block(const PyObject* memory) {
  if (const auto block = blocks_.extract(memory)) {
    const ByteRange range = block.mapped().range;
    blocks_by_address_.erase(range.begin);
    pools_.remove_segments({range.begin}, range.size());
  } else {
    remove_object(new_blocks_, memory);
  }
}

void CupyArrays::remove_array(const PyObject* array) {
  if (const auto address = addresses_.extract(array)) {
    Objects& arrays = arrays_by_address_.at(address.mapped());
    remove_object(arrays, array);
    if (arrays.empty()) {
      arrays_by_address_.erase(address.mapped());
    }
  } else {
    remove_object(new_arrays_, array);
  }
}

void CupyArrays::take_new_objects() {
  std::erase_if(new_blocks_, [&](const PyObject* memory) { return add_block(memory); });
  std::erase_if(new_arrays_, [&](const PyObject* array) { return add_array(array); });
}

void CupyArrays::update_pools() {
  guarded([](CupyArrays& self) { self.take_new_objects(); });
}

void CupyArrays::add_arguments(const KernelArguments& arguments, OperatorRecord& record) {
  static const std::string* const word = intern("arg");
  guarded([&](CupyArrays& /*self*/) {
    arguments.for_each_word([&](std::size_t parameter, std::uint64_t address) {
      const auto found = arrays_by_address_.find(address);
      if (found == arrays_by_address_.end()) {
        return;
      }
      if (const auto tensor =
              users_array_among(found->second, arguments.value_of(parameter), pools_)) {
        record.add_argument({word, static_cast<int>(parameter)}, *tensor, pools_);
      }
    });
  });
}

}  // namespace ptxstep
