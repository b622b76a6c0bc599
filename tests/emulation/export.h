// Describes a kernel to Python, so that the compiler is the one to read its signature.
#pragma once

#include <type_traits>
#include <utility>

#include "scheduler.h"

// The linker defines these if the section exists.
extern "C" [[gnu::weak]] char __start_static_shared[], __stop_static_shared[];

namespace emulation {

// A parameter as text, in NumPy's codes: "*f008 " is a pointer to double, " i004 " is an int,
// "*V000 " points to anything, and " V016 " is a struct of 16 bytes.
struct TypeCode {
  char star, kind, bytes[3], space;
};

template <class Parameter>
constexpr TypeCode type_code() {
  constexpr bool is_pointer = std::is_pointer_v<Parameter>;
  using Declared = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
  using T = std::conditional_t<is_pointer && std::is_class_v<Declared>, uint8_t, Declared>;
  if constexpr (std::is_void_v<T>) return {'*', 'V', {'0', '0', '0'}, ' '};
  else {
    const char kind = std::is_class_v<T>            ? 'V'
                      : std::is_same_v<T, bool>     ? 'b'
                      : std::is_floating_point_v<T> ? 'f'
                      : std::is_signed_v<T>         ? 'i'
                                                    : 'u';
    constexpr int n = sizeof(T);
    return {is_pointer ? '*' : ' ', kind, {'0' + n / 100, '0' + n / 10 % 10, '0' + n % 10}, ' '};
  }
}

template <auto function, unsigned max_threads, class... Parameters>
const Kernel* describe(void (*)(Parameters...)) {
  static constexpr TypeCode signature[] = {type_code<Parameters>()..., {}};
  const auto call = [](void** arguments) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      function(*static_cast<Parameters*>(arguments[i])...);
    }(std::index_sequence_for<Parameters...>());
  };
  static const Kernel kernel = {
      (const char*)signature, max_threads, call, {__start_static_shared, __stop_static_shared}};
  return &kernel;
}

}  // namespace emulation

// The arguments after the name are those of __launch_bounds__.
#define EXPORT_KERNEL(name, max_threads, ...)                                       \
  extern "C" [[gnu::visibility("default")]] const void* describe_##name() {         \
    return emulation::describe<name, (max_threads)>(name);                          \
  }
