#pragma once

#include <zlib.h>

#include "support/checks.h"

namespace mantissa::test {

/// Record r has the label r % 10, and at position p of its planes the pixel (r + p / 8) % 256.
inline std::string cifar_batch(int records) {
  std::string bytes;
  for (int record = 0; record < records; ++record) {
    bytes += static_cast<char>(record % 10);
    for (int position = 0; position < 3072; ++position) bytes += static_cast<char>(record + position / 8);
  }
  return bytes;
}

inline void write_cifar(const TemporaryFolder& folder) {
  for (int batch = 1; batch <= 5; ++batch) folder.write(concat("data_batch_", batch, ".bin"), cifar_batch(3));
  folder.write("test_batch.bin", cifar_batch(2));
}

inline std::string idx_file(const Shape& shape, const std::string& elements) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + elements;
}

inline void write_gzipped(const std::filesystem::path& path, const std::string& contents) {
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, contents.data(), contents.size());
  gzclose(file);
}

/// Two training images and one test image, each 2x3.
inline void write_idx(const TemporaryFolder& folder, char separator = '-', bool gzipped = false) {
  const auto write = [&](const std::string& stem, const Shape& shape, const std::string& elements) {
    const std::string name = concat(stem, separator, "idx", shape.size(), "-ubyte");
    if (gzipped) return write_gzipped(folder.path() / (name + ".gz"), idx_file(shape, elements));
    folder.write(name, idx_file(shape, elements));
  };
  write("train-images", {2, 2, 3}, "abcdefghijkl");
  write("train-labels", {2}, "\2\1");
  write("t10k-images", {1, 2, 3}, "mnopqr");
  write("t10k-labels", {1}, "\3");
}

}  // namespace mantissa::test
