// Describes a kernel to Python, so that the compiler is the one to read its signature.
#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "scheduler.h"

// The linker defines these if the section exists.
extern "C" [[gnu::weak]] char __start_static_shared[], __stop_static_shared[];

namespace emulation {

// NumPy's code for a type, after a star for a pointer. Structs travel as bytes.
template <class T>
std::string type_code() {
  if constexpr (std::is_pointer_v<T>) {
    using Element = std::remove_cv_t<std::remove_pointer_t<T>>;
    return "*" + type_code<std::conditional_t<std::is_class_v<Element>, uint8_t, Element>>();
  } else {
    static_assert(std::is_arithmetic_v<T>, "a kernel parameter must be a number or a pointer");
    const char kind = std::is_same_v<T, bool>       ? 'b'
                      : std::is_floating_point_v<T> ? 'f'
                      : std::is_signed_v<T>         ? 'i'
                                                    : 'u';
    return {kind, char('0' + sizeof(T))};
  }
}

template <auto function, unsigned max_threads, class... Parameters>
const Kernel* describe(void (*)(Parameters...)) {
  static const std::string signature = (std::string() + ... + (type_code<Parameters>() + " "));
  const auto call = [](void** arguments) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      function(*static_cast<Parameters*>(arguments[i])...);
    }(std::index_sequence_for<Parameters...>());
  };
  static const Kernel kernel = {
      signature.c_str(), max_threads, call, {__start_static_shared, __stop_static_shared}};
  return &kernel;
}

}  // namespace emulation

// The arguments after the name are those of __launch_bounds__.
#define EXPORT_KERNEL(name, max_threads, ...)                                       \
  extern "C" [[gnu::visibility("default")]] const void* describe_##name() {         \
    return emulation::describe<name, (max_threads)>(name);                          \
  }
