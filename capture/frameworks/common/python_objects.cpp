#include "capture/frameworks/common/python_objects.hpp"

#include <utility>

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/types.h>
#include <unistd.h>

#include "base/text.hpp"
#include "capture/frameworks/common/foreign_memory.hpp"

namespace ptxstep {
namespace {

/// The functions that are used. All but `is_finalizing` are in Python's stable ABI.
struct PythonApi {
  template <typename Function>
  Function* find(const char* name, const char* older_name = nullptr) {
    void* address = ::dlsym(RTLD_DEFAULT, name);
    address = address == nullptr && older_name ? ::dlsym(RTLD_DEFAULT, older_name) : address;
    is_whole = is_whole && address != nullptr;
    return reinterpret_cast<Function*>(address);
  }

  bool is_whole = true;
  // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define PYTHON_FUNCTION(name, ...) std::add_pointer_t<__VA_ARGS__> name = find<__VA_ARGS__>(#name)
  // NOLINTBEGIN(readability-identifier-naming): Python chose the names.
  PYTHON_FUNCTION(Py_IsInitialized, int());
  PYTHON_FUNCTION(PyGILState_Ensure, int());
  PYTHON_FUNCTION(PyGILState_Release, void(int));
  PYTHON_FUNCTION(PyErr_Fetch, void(PyObject**, PyObject**, PyObject**));
  PYTHON_FUNCTION(PyErr_Restore, void(PyObject*, PyObject*, PyObject*));
  PYTHON_FUNCTION(PyErr_Clear, void());
  PYTHON_FUNCTION(Py_IncRef, void(PyObject*));
  PYTHON_FUNCTION(Py_DecRef, void(PyObject*));
  PYTHON_FUNCTION(PyEval_GetFrame, PyObject*());
  PYTHON_FUNCTION(PyImport_GetModuleDict, PyObject*());
  PYTHON_FUNCTION(PyObject_CallObject, PyObject*(PyObject*, PyObject*));
  PYTHON_FUNCTION(PyObject_Repr, PyObject*(PyObject*));
  PYTHON_FUNCTION(PyType_IsSubtype, int(PyObject*, PyObject*));
  PYTHON_FUNCTION(PyObject_GetAttrString, PyObject*(PyObject*, const char*));
  PYTHON_FUNCTION(PyObject_GenericGetDict, PyObject*(PyObject*, void*));
  PYTHON_FUNCTION(PyDict_GetItemString, PyObject*(PyObject*, const char*));
  PYTHON_FUNCTION(PyDict_Next, int(PyObject*, ssize_t*, PyObject**, PyObject**));
  PYTHON_FUNCTION(PyMapping_Items, PyObject*(PyObject*));
  PYTHON_FUNCTION(PyList_Size, ssize_t(PyObject*));
  PYTHON_FUNCTION(PyList_GetItem, PyObject*(PyObject*, ssize_t));
  PYTHON_FUNCTION(PyTuple_Size, ssize_t(PyObject*));
  PYTHON_FUNCTION(PyTuple_GetItem, PyObject*(PyObject*, ssize_t));
  PYTHON_FUNCTION(PyUnicode_AsUTF8AndSize, const char*(PyObject*, ssize_t*));
  PYTHON_FUNCTION(PyType_GetFlags, unsigned long(PyObject*));
  PYTHON_FUNCTION(PyType_GetSlot, PyObject*(PyObject*, int));
  PYTHON_FUNCTION(PyWeakref_NewRef, PyObject*(PyObject*, PyObject*));
  PYTHON_FUNCTION(PyInterpreterState_Get, void*());
  PYTHON_FUNCTION(PyInterpreterState_ThreadHead, void*(void*));
  PYTHON_FUNCTION(PyThreadState_Next, void*(void*));
  PYTHON_FUNCTION(Py_AddPendingCall, int(int (*)(void*), void*));
  // NOLINTEND(readability-identifier-naming)
#undef PYTHON_FUNCTION
  // NOLINTEND(bugprone-macro-parentheses)
  int (*is_finalizing)() = find<int()>("Py_IsFinalizing", "_Py_IsFinalizing");
};

const PythonApi& python_api() {
  static const PythonApi api;
  return api;
}

constexpr unsigned long list_flag = 1UL << 25U;
constexpr unsigned long tuple_flag = 1UL << 26U;
constexpr unsigned long dictionary_flag = 1UL << 29U;

template <typename T>
T word_of(const PyObject* object, std::size_t index) {
  return member_of<T>(object, index * sizeof(void*));
}

bool has_type_flag(PyObject* object, unsigned long flag) {
  return object != nullptr && (python_api().PyType_GetFlags(type_of_object(object)) & flag) != 0;
}

/// Before 3.14, Python ends a daemon thread that wants the GIL once it has begun to shut down.
/// Unwinding through the hooks would abort the process, so the thread waits for the exit instead.
int take_gil() {
  try {
    return python_api().PyGILState_Ensure();
  } catch (const abi::__forced_unwind&) {
    for (;;) {
      ::pause();
    }
  }
}

}  // namespace

bool Gil::can_be_taken() {
  const PythonApi& api = python_api();
  return api.is_whole && api.Py_IsInitialized() != 0 && api.is_finalizing() == 0;
}

Gil::Gil() : state_(take_gil()) {
  python_api().PyErr_Fetch(&error_type_, &error_value_, &error_traceback_);
}

Gil::~Gil() {
  python_api().PyErr_Restore(error_type_, error_value_, error_traceback_);
  python_api().PyGILState_Release(state_);
}

PyReference PyReference::adopt(PyObject* object) {
  if (object == nullptr) {
    python_api().PyErr_Clear();
  }
  PyReference reference;
  reference.object_ = object;
  return reference;
}

PyReference PyReference::share(PyObject* object) {
  python_api().Py_IncRef(object);
  return adopt(object);
}

PyReference PyReference::current_frame() { return share(python_api().PyEval_GetFrame()); }

PyReference PyReference::imported_module(const char* name) {
  return share(python_api().PyImport_GetModuleDict()).dictionary_item(name);
}

PyReference::PyReference(PyReference&& other) noexcept : object_(other.release()) {}

PyReference& PyReference::operator=(PyReference&& other) noexcept {
  std::swap(object_, other.object_);
  return *this;
}

PyReference::~PyReference() {
  if (object_ != nullptr) {
    python_api().Py_DecRef(object_);
  }
}

PyObject* PyReference::release() { return std::exchange(object_, nullptr); }

PyReference PyReference::attribute(const char* name) const {
  return object_ ? adopt(python_api().PyObject_GetAttrString(object_, name)) : PyReference();
}

PyReference PyReference::field(const char* name) const {
  return object_
             ? adopt(python_api().PyObject_GenericGetDict(object_, nullptr)).dictionary_item(name)
             : PyReference();
}

PyReference PyReference::dictionary_item(const char* key) const {
  return has_type_flag(object_, dictionary_flag)
             ? share(python_api().PyDict_GetItemString(object_, key))
             : PyReference();
}

PyReference PyReference::tuple_item(std::size_t index) const {
  const bool is_there = has_type_flag(object_, tuple_flag) &&
                        std::cmp_less(index, python_api().PyTuple_Size(object_));
  return is_there ? share(python_api().PyTuple_GetItem(object_, static_cast<ssize_t>(index)))
                  : PyReference();
}

PyReference PyReference::item(std::size_t index) const {
  const bool is_in_list =
      has_type_flag(object_, list_flag) && std::cmp_less(index, python_api().PyList_Size(object_));
  return is_in_list ? share(python_api().PyList_GetItem(object_, static_cast<ssize_t>(index)))
                    : tuple_item(index);
}

bool PyReference::is_sequence() const { return has_type_flag(object_, list_flag | tuple_flag); }

bool PyReference::list_has_text(std::string_view wanted) const {
  const PythonApi& api = python_api();
  for (ssize_t i = 0; has_type_flag(object_, list_flag) && i < api.PyList_Size(object_); ++i) {
    if (share(api.PyList_GetItem(object_, i)).text() == wanted) {
      return true;
    }
  }
  return false;
}

void PyReference::for_each_item(const Visit& visit) const {
  const PythonApi& api = python_api();
  if (has_type_flag(object_, dictionary_flag)) {
    // A collection of garbage may change the dictionary meanwhile. The items are held, so the worst
    // that can come of it is one that is missed.
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (ssize_t at = 0; api.PyDict_Next(object_, &at, &key, &value) != 0;) {
      const PyReference held_key = share(key);
      const PyReference held_value = share(value);
      if (const std::string_view name = held_key.text(); !name.empty()) {
        visit(name, held_value);
      }
    }
    return;
  }
  const PyReference items =
      type_name() == "FrameLocalsProxy" ? adopt(api.PyMapping_Items(object_)) : PyReference();
  for (ssize_t i = 0; items && i < api.PyList_Size(items.get()); ++i) {
    const PyReference pair = share(api.PyList_GetItem(items.get(), i));
    if (const PyReference key = pair.tuple_item(0); !key.text().empty()) {
      visit(key.text(), pair.tuple_item(1));
    }
  }
}

std::string_view PyReference::text() const {
  ssize_t size = 0;
  const char* characters = object_ ? python_api().PyUnicode_AsUTF8AndSize(object_, &size) : nullptr;
  if (characters == nullptr) {
    python_api().PyErr_Clear();
    return {};
  }
  return {characters, static_cast<std::size_t>(size)};
}

std::string PyReference::literal() const {
  return is_among(type_name(), {"NoneType", "bool", "int", "float", "str"})
             ? std::string(adopt(python_api().PyObject_Repr(object_)).text())
             : "";
}

std::string_view PyReference::type_name() const {
  return object_ ? name_of_type(type_of_object(object_)) : "";
}

bool PyReference::has_base_type(std::string_view name) const {
  constexpr int base_slot = 48;
  PyObject* type = object_ ? type_of_object(object_) : nullptr;
  while (type != nullptr && name_of_type(type) != name) {
    type = python_api().PyType_GetSlot(type, base_slot);
  }
  return type != nullptr;
}

PyReference PyReference::weak_reference() const {
  return object_ ? adopt(python_api().PyWeakref_NewRef(object_, nullptr)) : PyReference();
}

PyObject* type_of_object(const PyObject* object) { return word_of<PyObject*>(object, 1); }
std::string_view name_of_type(const PyObject* type) { return word_of<const char*>(type, 3); }
std::size_t size_of_instances(const PyObject* type) { return word_of<std::size_t>(type, 4); }

void for_each_instance(PyObject* type, const std::function<void(const PyObject*)>& visit) {
  const PythonApi& api = python_api();
  const PyReference list = PyReference::imported_module("gc").field("get_objects");
  const PyReference objects =
      list ? PyReference::adopt(api.PyObject_CallObject(list.get(), nullptr)) : PyReference();
  for (ssize_t i = 0; objects && i < api.PyList_Size(objects.get()); ++i) {
    const PyObject* object = api.PyList_GetItem(objects.get(), i);
    if (api.PyType_IsSubtype(type_of_object(object), type) != 0) {
      visit(object);
    }
  }
}

PyObject* referent_of(PyObject* weak_reference) { return word_of<PyObject*>(weak_reference, 2); }

void for_each_python_thread(const std::function<void(const void*)>& visit) {
  const PythonApi& api = python_api();
  for (void* thread = api.PyInterpreterState_ThreadHead(api.PyInterpreterState_Get());
       thread != nullptr; thread = api.PyThreadState_Next(thread)) {
    visit(thread);
  }
}

void call_from_python_soon(int (*function)(void*), void* argument) {
  python_api().Py_AddPendingCall(function, argument);
}

}  // namespace ptxstep
