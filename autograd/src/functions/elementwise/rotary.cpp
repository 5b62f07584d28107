#include "functions/families.h"

namespace mantissa {

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const int64_t half = x.size(-1) / 2;
  const Tensor first = slice(x, -1, 0, half), second = slice(x, -1, half, 2 * half);
  return cast(cat({first * cos - second * sin, second * cos + first * sin}, -1), x.dtype());
}

}  // namespace mantissa
