// fetch_archive MD5 BYTES FOLDER URL [MIRROR...]. train_cifar accepts only the real archive; this lets a test
// serve its own.

#include <iostream>

#include "mantissa/data/download.h"

int main(int argc, char** argv) try {
  if (argc < 5) return 2;
  mantissa::data::download_and_unpack({argv[4], argv[1], std::stoll(argv[2]), {argv + 5, argv + argc}},
                                      argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
