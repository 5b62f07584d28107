#include "mantissa/data/checksum.h"

#include <zlib.h>

#include "mantissa/core/text.h"
#include "mantissa/ops/elementwise.h"

namespace mantissa::data {

Checksum& Checksum::add(std::string_view bytes) {
  // zlib starts afresh when it is given no buffer.
  if (!bytes.empty()) sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return *this;
}

Checksum& Checksum::add(const Tensor& tensor) {
  const Tensor packed = ops::contiguous(tensor.detach_to(Device::cpu));
  return add(std::string_view(reinterpret_cast<const char*>(packed.bytes()),
                              packed.numel() * size_of(packed.dtype())));
}

Checksum& Checksum::add(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) add(line).add("\n");
  return *this;
}

Checksum& Checksum::add_summed(uint32_t value, int64_t bytes) {
  sum_ = crc32_combine(sum_, value, bytes);
  return *this;
}

std::string Checksum::text() const { return in_hexadecimal(value()); }

}  // namespace mantissa::data
