#pragma once

// Reads Python's objects through the interpreter's own functions, which are found at run time.
// Nothing here runs bytecode, so a tracer or torch.compile sees none of it.

#include <functional>
#include <string>
#include <string_view>

#include <sys/types.h>

namespace ptxstep {

struct PyObject;

/// Holds the GIL, and keeps any exception that is being raised as it is.
class Gil {
 public:
  /// False if there is no Python, or it is shutting down.
  static bool can_be_taken();

  Gil();
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil();

 private:
  int state_;
  PyObject* error_type_ = nullptr;
  PyObject* error_value_ = nullptr;
  PyObject* error_traceback_ = nullptr;
};

/// An owned reference, which may be null. Each function takes a null one as an empty object. Use
/// it only while holding the GIL.
class PyReference {
 public:
  using Visit = std::function<void(std::string_view key, const PyReference& value)>;

  PyReference() = default;
  static PyReference adopt(PyObject* object);
  static PyReference share(PyObject* object);
  /// The frame that this thread is running.
  static PyReference current_frame();
  /// Null if the program has not imported it.
  static PyReference imported_module(const char* name);

  PyReference(PyReference&& other) noexcept;
  PyReference& operator=(PyReference&& other) noexcept;
  ~PyReference();

  explicit operator bool() const { return object_ != nullptr; }
  PyObject* get() const { return object_; }
  PyObject* release();

  /// Only for built-in types: a class's attribute could run bytecode.
  PyReference attribute(const char* name) const;
  /// Looks only in the object's own dictionary.
  PyReference field(const char* name) const;
  PyReference dictionary_item(const char* key) const;
  /// Null past the end, or if this is no tuple.
  PyReference tuple_item(std::size_t index) const;
  /// The same for a list or a tuple.
  PyReference item(std::size_t index) const;
  bool is_sequence() const;
  /// False if this is no list.
  bool list_has_text(std::string_view wanted) const;
  /// Visits the items with text keys of a dictionary, or of a frame's local variables.
  void for_each_item(const Visit& visit) const;
  std::string_view text() const;
  /// The `repr` of None, a bool, an int, a float or a str. Empty for any other object.
  std::string literal() const;

  std::string_view type_name() const;
  bool has_base_type(std::string_view name) const;

  PyReference weak_reference() const;

 private:
  PyObject* object_ = nullptr;
};

// These need no GIL.
PyObject* type_of_object(const PyObject* object);
std::string_view name_of_type(const PyObject* type);
std::size_t size_of_instances(const PyObject* type);

/// The functions with which Python makes and destroys a type's objects. Hold the GIL to change one.
class TypeSlots {
 public:
  using New = PyObject* (*)(PyObject*, PyObject*, PyObject*);
  using Allocate = PyObject* (*)(PyObject*, ssize_t);
  using Destroy = void (*)(PyObject*);

  explicit TypeSlots(PyObject* type) : words_(reinterpret_cast<void**>(type)) {}

  Destroy& destroy() const { return reinterpret_cast<Destroy&>(words_[6]); }
  Allocate& allocate() const { return reinterpret_cast<Allocate&>(words_[38]); }
  New& make() const { return reinterpret_cast<New&>(words_[39]); }

 private:
  void** words_;
};

/// Visits the objects of the type that the garbage collector knows. The caller holds the GIL.
void for_each_instance(PyObject* type, const std::function<void(const PyObject*)>& visit);

/// What a weak reference refers to, which is None once that is gone. It needs no GIL.
PyObject* referent_of(PyObject* weak_reference);

/// Calls `visit` with the state of each Python thread. The caller holds the GIL.
void for_each_python_thread(const std::function<void(const void*)>& visit);

/// Has Python's main thread call `function`, with the GIL, before it next runs bytecode.
void call_from_python_soon(int (*function)(void*), void* argument);

}  // namespace ptxstep
