#include "capture/frameworks/pytorch/module_names.hpp"

#include <ranges>
#include <set>

#include <fmt/format.h>

#include "capture/frameworks/common/python_stack.hpp"

namespace ptxstep {
namespace {

/// What `Module.__call__` runs.
constexpr std::string_view module_call = "_wrapped_call_impl";
constexpr std::size_t max_nested_modules = 64;

std::string path_below(const std::string& path, std::string_view name) {
  // torch.compile wraps a module, and users know it by its name without the wrapper.
  if (name == "_orig_mod") {
    return path;
  }
  return path.empty() ? std::string(name) : fmt::format("{}.{}", path, name);
}

/// Calls `visit(module, path)` once for each module of the tree, by its first path.
template <typename Visit>
void walk_modules(const PyReference& module, const std::string& path,
                  std::set<const PyObject*>& seen, const Visit& visit) {
  const PyReference children = module.field("_modules");
  if (children && seen.insert(module.get()).second) {
    visit(module, path);
    children.for_each_item([&](std::string_view name, const PyReference& child) {
      walk_modules(child, path_below(path, name), seen, visit);
    });
  }
}

}  // namespace

std::optional<ModuleNames::Module> ModuleNames::find(const PyObject* module) {
  const std::lock_guard lock(mutex_);
  const auto found = modules_.find(module);
  // A new module may have a dead one's address.
  if (found == modules_.end() || referent_of(found->second.weak_reference) != module) {
    return std::nullopt;
  }
  return found->second;
}

[[gnu::hot]] const std::string* ModuleNames::current(bool may_take_gil) {
  PyObject* innermost = nullptr;
  if (find_first_arguments(module_call, {&innermost, 1}) == 0) {
    return nullptr;
  }
  std::optional<Module> module = find(innermost);
  if (!module && may_take_gil && Gil::can_be_taken()) {
    const Gil gil;
    learn_running_modules();
    module = find(innermost);
  }
  return module ? module->name : nullptr;
}

void ModuleNames::learn_running_modules() {
  std::array<PyObject*, max_nested_modules> room{};
  const auto running = std::span(room).first(find_first_arguments(module_call, room));
  std::optional<Module> parent;
  for (PyObject* const object : std::views::reverse(running)) {
    const PyReference module = PyReference::share(object);
    if (!find(object) && parent) {
      // The module may have been added since its parent was met.
      add_tree(PyReference::share(referent_of(parent->weak_reference)), *parent->path);
    }
    if (!find(object)) {
      add_tree(module, parent ? path_below(*parent->path, module.type_name()) : "");
    }
    parent = find(object);
  }
  forget_dead_modules();
}

void ModuleNames::add_tree(const PyReference& root, const std::string& root_path) {
  std::set<const PyObject*> seen;
  walk_modules(root, root_path, seen, [&](const PyReference& module, const std::string& path) {
    Module entry{module.weak_reference().release(), intern(path),
                 intern(path.empty() ? module.type_name() : path), modules_met_++};
    if (entry.weak_reference != nullptr) {
      std::unique_lock lock(mutex_);
      std::swap(modules_[module.get()], entry);
      lock.unlock();
      PyReference::adopt(entry.weak_reference);
    }
    name_tensors_of(module, path);
  });
}

void ModuleNames::name_tensors_of(const PyReference& module, const std::string& path) {
  std::string name;
  for (const char* kind : {"_parameters", "_buffers"}) {
    module.field(kind).for_each_item([&](std::string_view key, const PyReference& value) {
      if (const std::optional<TensorView> tensor = reader_.tensor_in(value)) {
        name.assign(path).append(path.empty() ? "" : ".").append(key);
        pools_.set_name(tensor->extent(), name);
        if (const std::optional<TensorView> gradient = reader_.gradient_of(*tensor)) {
          pools_.set_name(gradient->extent(), name.append(".grad"));
        }
      }
    });
  }
}

void ModuleNames::name_tensors() {
  std::vector<std::tuple<std::uint64_t, PyReference, const std::string*>> living;
  std::unique_lock lock(mutex_);
  for (const auto& [object, module] : modules_) {
    if (referent_of(module.weak_reference) == object) {
      living.emplace_back(module.order, PyReference::share(referent_of(module.weak_reference)),
                          module.path);
    }
  }
  lock.unlock();
  // Tied weights keep the first of their names.
  std::ranges::sort(living, {}, [](const auto& each) { return std::get<0>(each); });
  for (const auto& [order, module, path] : living) {
    name_tensors_of(module, *path);
  }
}

/// A program may make a module at each step, as in `nn.MSELoss()(x, y)`.
void ModuleNames::forget_dead_modules() {
  std::vector<PyReference> dead;
  const std::lock_guard lock(mutex_);
  if (modules_.size() <= 2 * modules_after_sweep_) {
    return;
  }
  std::erase_if(modules_, [&](const auto& entry) {
    const bool is_dead = referent_of(entry.second.weak_reference) != entry.first;
    if (is_dead) {
      dead.push_back(PyReference::adopt(entry.second.weak_reference));
    }
    return is_dead;
  });
  modules_after_sweep_ = modules_.size();
}

}  // namespace ptxstep
