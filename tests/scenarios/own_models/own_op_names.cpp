// A user's op keeps working when the library gains one of the same name.

#include "support/checks.h"

#include "mantissa/mantissa.h"

using namespace mantissa;

namespace own {

// It differs from the built-in one, so that the results show which ran.
Tensor softplus(const Tensor& x) {
  static const OpDef& def = register_op({"softplus", PrecisionClass::as_is, {Role::activation}});
  return composite(def, {x}, [](Inputs in) { return in[0] + 1; });
}

TEST_CASE("an op of one's own may have a built-in one's name, and a list covers both") {
  const Tensor x = cast(test::tensor({0}), DType::bf16);
  CHECK(softplus(x).item() == 1);
  CHECK(mantissa::softplus(x).item() == doctest::Approx(std::log(2)).epsilon(0.01));
  const auto dtypes_under = [&](const amp::Policy& policy) {
    const amp::Autocast autocast(policy);
    return concat(softplus(x).dtype(), " ", mantissa::softplus(x).dtype());
  };
  CHECK(dtypes_under(amp::Policy::bf16()) == "bf16 f32");
  CHECK(dtypes_under(amp::Policy::bf16().allow("softplus")) == "bf16 bf16");
  CHECK(dtypes_under(amp::Policy::bf16().deny("softplus")) == "f32 f32");
}

}  // namespace own
