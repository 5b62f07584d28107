#include "mantissa/nn/safetensors.h"

#include "targets.h"

#include "mantissa/data/checksum.h"

namespace mantissa::test {

/// The input is a header, a zero byte and the data, so that a change to the header keeps its length right.
/// Input with no zero byte, or that starts with one, is the file itself.
void fuzz_safetensors(std::string_view input) {
  const uint64_t length = input.find('\0');
  std::string file(input.substr(length == 0 ? 1 : 0));
  if (length > 0 && length < input.size())
    file = std::string(reinterpret_cast<const char*>(&length), sizeof length) + file.erase(length, 1);
  const nn::Safetensors read = nn::load_safetensors(write_input("in.safetensors", file));

  nn::save_safetensors("out.safetensors", read);
  const nn::Safetensors again = nn::load_safetensors("out.safetensors");
  insist(again.metadata == read.metadata && again.tensors.size() == read.tensors.size());
  for (const auto& [name, tensor] : read.tensors) {
    const Tensor& copy = again.tensors.at(name);
    insist(copy.shape() == tensor.shape() &&
           data::Checksum().add(copy).text() == data::Checksum().add(tensor).text());
  }
}

}  // namespace mantissa::test
