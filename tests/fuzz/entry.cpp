#include "targets.h"

#include "mantissa/core/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t count) {
  try {
    mantissa::test::TARGET({bytes, count});
  } catch (const mantissa::InputError& error) {
    mantissa::test::insist(*error.what() != '\0');
  }
  return 0;
}
