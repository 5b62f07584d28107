#include "mantissa/core/number_format.h"

#include "support/checks.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("the presets have their published ranges") {
  const auto range = [](const char* name) {
    const NumberFormat format = NumberFormat::parse(name);
    return std::vector{format.largest(), format.smallest_normal(), format.smallest()};
  };
  CHECK(range("e5m2") == std::vector{57344.0, 0x1p-14, 0x1p-16});
  CHECK(range("e4m3") == std::vector{448.0, 0x1p-6, 0x1p-9});
  CHECK(range("e3m4") == std::vector{30.0, 0x1p-2, 0x1p-6});
  CHECK(range("e3m2") == std::vector{28.0, 0x1p-2, 0x1p-4});
  CHECK(range("e2m3") == std::vector{7.5, 1.0, 0x1p-3});
  CHECK(range("e2m1") == std::vector{6.0, 1.0, 0.5});
  CHECK(range("e8m0") == std::vector{0x1p127, 0x1p-127, 0x1p-127});
  CHECK(range("e3m4:specials=ieee").front() == 15.5);
  CHECK(range("e4m3:bias=8:specials=fnuz").front() == 240);
}

TEST_CASE("a format reads back from its own text") {
  for (const char* text :
       {"e4m3", "bf16", "e6m1", "e4m3:bias=8:specials=fnuz", "e2m5:specials=nan:subnormals=no"})
    CHECK(to_string(NumberFormat::parse(text)) == text);
}

TEST_CASE("a mistaken format is named with its cause") {
  const auto refuses = [](const std::string& text, const std::string& message) {
    check_error<InputError>([&] { NumberFormat::parse(text); }, message);
  };
  refuses("fp8", "write eXmY, or one of e5m2");
  refuses("e4m", "'' is not a whole number");
  refuses("e9m3", "1 to 8 exponent bits");
  refuses("e4m3:", "is not one of bias=N");
  refuses("e4m3:bias=0", "bias must be from 1");
  refuses("e4m3:specials=some", "ieee, nan, fnuz, finite");
  refuses("e8m3:bias=1", "beyond fp32's");
  refuses("e1m2", "no normal number");
  refuses("e8m0:bias=100", "takes no changes");
}
