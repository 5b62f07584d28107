#include "mantissa/core/vendor_library.h"

#include <dlfcn.h>

#include "mantissa/core/error.h"

namespace mantissa::detail {

void* VendorLibrary::find(const char* function) const {
  constexpr int flags = RTLD_LAZY | RTLD_GLOBAL;
  if (dlopen(name, flags) == nullptr && dlopen(other_name, flags) == nullptr)
    throw InputError("cannot load ", name, "; ", remedy, " (", dlerror(), ")");
  // In the linker's own order, so that a profiler or a test can stand in for the function.
  void* const found = dlsym(RTLD_DEFAULT, function);
  if (found == nullptr) throw InputError(name, " has no function ", function, "; install a newer version");
  return found;
}

}  // namespace mantissa::detail
