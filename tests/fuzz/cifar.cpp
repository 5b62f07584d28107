#include "images.h"

namespace mantissa::test {

/// The parts are a mode, the training records, the test records and the class names. Chance seldom gives
/// whole records, so one bit of the mode fills them up.
void fuzz_cifar(std::string_view input) {
  const std::string_view mode = next_part(input);
  const bool has_100_classes = !mode.empty() && (mode[0] & 1) != 0;
  const bool fills = !mode.empty() && (mode[0] & 2) != 0;
  const size_t record_bytes = has_100_classes ? 3074 : 3073;
  const auto next_records = [&] {
    std::string records(next_part(input));
    if (fills) records.resize((records.size() / record_bytes + 1) * record_bytes);
    return records;
  };
  const std::string train = next_records();
  const std::string test = next_records();
  for (const char* name : {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
                           "data_batch_5.bin", "test_batch.bin"}) {
    std::filesystem::remove(name);
    if (!has_100_classes) write_input(name, name[0] == 't' ? test : train);
  }
  write_input("train.bin", train);
  write_input("test.bin", test);
  write_input("fine_label_names.txt", input);
  load_and_check_images();
}

}  // namespace mantissa::test
