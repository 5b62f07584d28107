#define DOCTEST_CONFIG_IMPLEMENT
#include <iostream>

#include "support/checks.h"

int main(int argc, char** argv) {
  // CTest reports this status as a skip.
  constexpr int skipped = 77;
  const mantissa::Device device = mantissa::test::device();
  if (!is_available(device)) {
    std::cout << "skipped: " << why_unavailable(device) << '\n';
    return skipped;
  }
  std::cout << "testing on " << device_name(device) << '\n';
  return doctest::Context(argc, argv).run();
}
