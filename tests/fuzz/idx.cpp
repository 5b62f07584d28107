#include "images.h"

namespace mantissa::test {

void fuzz_idx(std::string_view input) {
  for (const char* name : {"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
                           "t10k-labels-idx1-ubyte"})
    write_input(name, next_part(input));
  load_and_check_images();
}

}  // namespace mantissa::test
