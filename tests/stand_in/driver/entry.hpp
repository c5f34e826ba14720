#pragma once

// How a driver function is defined:
//
//     DRIVER_FUNCTION(cuMemAlloc, 2) { *call.dptr = allocate(call.bytesize); }
//
// The number counts its arguments. The body runs under the lock, between CUPTI's two callbacks, and
// reads its arguments from the struct that the first callback was given. It fails with `require`.

#include <tuple>

#include "tests/stand_in/driver/state.hpp"
#include "tests/stand_in/driver/tracing.hpp"

namespace ptxstep::stand_in {

/// Whether the call under way is a `_ptsz` or `_ptds` form.
bool uses_per_thread_stream();

/// From now on the functions that need cuInit work, except in a forked child.
void mark_initialized();

bool register_function(CUpti_CallbackId id, const char* name) noexcept;
CUresult enter_driver(CUpti_CallbackId id, const void* parameters,
                      const std::function<void()>& body) noexcept;

template <std::size_t index, typename... Arguments>
std::tuple_element_t<index, std::tuple<Arguments...>> argument_type(CUresult (*)(Arguments...));

}  // namespace ptxstep::stand_in

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, and parts of names.
#define STAND_IN_EACH_1(X, name) X(name, 0)
#define STAND_IN_EACH_2(X, name) STAND_IN_EACH_1(X, name), X(name, 1)
#define STAND_IN_EACH_3(X, name) STAND_IN_EACH_2(X, name), X(name, 2)
#define STAND_IN_EACH_4(X, name) STAND_IN_EACH_3(X, name), X(name, 3)
#define STAND_IN_EACH_5(X, name) STAND_IN_EACH_4(X, name), X(name, 4)
#define STAND_IN_EACH_6(X, name) STAND_IN_EACH_5(X, name), X(name, 5)
#define STAND_IN_EACH_8(X, name) STAND_IN_EACH_6(X, name), X(name, 6), X(name, 7)
#define STAND_IN_EACH_11(X, name) STAND_IN_EACH_8(X, name), X(name, 8), X(name, 9), X(name, 10)
#define STAND_IN_PARAMETER(name, index) decltype(argument_type<index>(::name)) argument_##index
#define STAND_IN_ARGUMENT(name, index) argument_##index

/// Begins the definition of `symbol`, which must have the type that cuda.h gives to `name`.
#define STAND_IN_ENTRY(symbol, name, parameters)                                              \
  const bool has_##symbol = register_function(CUPTI_DRIVER_TRACE_CBID_##symbol, #symbol);     \
  __attribute__((visibility("default"))) CUresult enter_##symbol parameters __asm__(#symbol); \
  static_assert(std::is_same_v<decltype(enter_##symbol), decltype(::name)>);                  \
  CUresult enter_##symbol parameters

#define STAND_IN_EXPORT(symbol, name, count)                                                   \
  STAND_IN_ENTRY(symbol, name, (STAND_IN_EACH_##count(STAND_IN_PARAMETER, name))) {            \
    name##_params call{STAND_IN_EACH_##count(STAND_IN_ARGUMENT, name)};                        \
    return enter_driver(CUPTI_DRIVER_TRACE_CBID_##symbol, &call, [&] { serve_##name(call); }); \
  }

#define STAND_IN_BODY(name) void serve_##name([[maybe_unused]] const name##_params& call)

#define STAND_IN_ONE_FORM(name, count) \
  STAND_IN_BODY(name);                 \
  STAND_IN_EXPORT(name, name, count)   \
  STAND_IN_BODY(name)

#define STAND_IN_TWO_FORMS(name, suffix, count) \
  STAND_IN_BODY(name);                          \
  STAND_IN_EXPORT(name, name, count)            \
  STAND_IN_EXPORT(name##suffix, name, count)    \
  STAND_IN_BODY(name)

// Passing a name on lets cuda.h turn it into that of the newest version.
#define DRIVER_FUNCTION(name, count) STAND_IN_ONE_FORM(name, count)
/// These also define the form for which a null stream is the thread's own.
#define STREAM_FUNCTION(name, count) STAND_IN_TWO_FORMS(name, _ptsz, count)
#define SYNCHRONOUS_FUNCTION(name, count) STAND_IN_TWO_FORMS(name, _ptds, count)
// NOLINTEND(bugprone-macro-parentheses)
