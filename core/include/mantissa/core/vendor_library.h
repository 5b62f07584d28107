#pragma once

// For the library's own layers: cuBLASLt, cuDNN, NCCL and GraphicsMagick are loaded on first use. Linking
// them would cost every program 200 MB of memory, and stop it from starting on a machine without them.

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
  const char* other_name;  ///< Such as its path when this was built.
  const char* remedy = "the GPU needs it, so add its folder to LD_LIBRARY_PATH, or use the cpu";

  /// Throws an InputError if the library cannot be loaded.
  void* find(const char* function) const;
};

}  // namespace mantissa::detail
