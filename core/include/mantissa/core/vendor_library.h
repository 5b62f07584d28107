#pragma once

// For the library's own layers: cuBLASLt, cuDNN and NCCL are loaded on first use. Linking them would cost
// every program 200 MB of memory, and stop it from starting on a machine without them.

/// A function of `library`, by name and with the type that its header declares.
#define MANTISSA_FIND(library, function)                                                           \
  [] {                                                                                             \
    static const auto symbol = reinterpret_cast<decltype(&(function))>((library).find(#function)); \
    return symbol;                                                                                 \
  }()

/// Calls one, and hands its status to the `check` in scope.
#define MANTISSA_CALL(library, function, ...) check(MANTISSA_FIND(library, function)(__VA_ARGS__), #function)

namespace mantissa::detail {

struct VendorLibrary {
  const char* name;
  const char* path_when_built;

  /// Throws an InputError if the library cannot be loaded.
  void* find(const char* function) const;
};

}  // namespace mantissa::detail
