#pragma once

#include "mantissa/core/file.h"
#include "mantissa/nn/safetensors.h"

// A file is the header's length in 8 bytes, the header in JSON, and then the tensors' bytes with no gaps.

namespace mantissa::nn {

struct ElementType {
  std::string_view name;
  DType dtype;
  int64_t bytes;
  Tensor (*read)(InputFile&, const Shape&) = nullptr;  ///< For a type that tensors do not have.
};

struct Entry {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t begin = 0, end = 0;
};

struct Header {
  std::vector<Entry> entries;  ///< In the order of their bytes.
  std::map<std::string, std::string> metadata;
};

const ElementType& element_type_of(DType dtype);
/// Checks it against the file's size, and leaves the file at the first tensor. Every fault is an InputError.
Header read_header(InputFile& file, const std::filesystem::path& path);
/// Places the entries one after another.
void write_header(AtomicFile& file, const Header& header);

}  // namespace mantissa::nn
