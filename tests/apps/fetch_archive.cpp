// fetch_archive URL MD5 BYTES FOLDER. train_cifar accepts only the real archive; this lets a test serve its
// own.

#include <iostream>

#include "mantissa/data/download.h"

int main(int argc, char** argv) try {
  if (argc != 5) return 2;
  mantissa::data::download_and_unpack({argv[1], argv[2], std::stoll(argv[3])}, argv[4]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
