// compile.cmake builds this with each definition in place of DEFINITION.

#include "mantissa/autograd/op.h"

using namespace mantissa;

class Identity final : public Op {
 public:
  Identity() : Op(DEFINITION) {}
  Tensor forward(Forward& call) override { return call.input(0); }
};
