#include "mantissa/data/checksum.h"

#include <zlib.h>

#include "mantissa/ops/elementwise.h"

namespace mantissa::data {

Checksum& Checksum::add(std::string_view bytes) {
  // zlib starts afresh when it is given no buffer.
  if (!bytes.empty()) sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return *this;
}

Checksum& Checksum::add(const Tensor& tensor) {
  const Tensor packed = ops::contiguous(tensor.on(Device::cpu));
  return add(std::string_view(reinterpret_cast<const char*>(packed.bytes()),
                              packed.numel() * size_of(packed.dtype())));
}

Checksum& Checksum::add(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) add(line).add("\n");
  return *this;
}

std::string Checksum::text() const {
  std::string digits;
  for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[sum_ >> shift & 15];
  return digits;
}

}  // namespace mantissa::data
