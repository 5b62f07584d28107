#include "support/data_files.h"

#include "mantissa/data/image_data.h"

using namespace mantissa;
using namespace mantissa::test;

namespace {
void check_refused(const TemporaryFolder& folder, const std::string& message) {
  check_error<InputError>([&] { data::load_images(folder.path()); }, message);
}
}  // namespace

TEST_CASE("CIFAR-10 batches are read as labels and planes") {
  const TemporaryFolder folder;
  write_cifar(folder);
  const data::ImageData data = data::load_images(folder.path());
  CHECK(data.train.images.shape() == Shape{15, 3, 32, 32});
  CHECK(identical(data.test.labels, labels({0, 1})));
  // Record 2 of the second batch, at green's second row.
  CHECK(select(select(select(select(data.train.images, 0, 5), 0, 1), 0, 1), 0, 0).item() ==
        2 + (1024 + 32) / 8);
}

TEST_CASE("a faulty CIFAR-10 folder is refused with the file and the cause") {
  const TemporaryFolder folder;
  check_refused(folder, "found no CIFAR batches, IDX files");
  write_cifar(folder);
  folder.write("data_batch_4.bin", cifar_batch(3).substr(0, 5000));
  check_refused(folder, "data_batch_4.bin is cut short");
  folder.write("data_batch_4.bin", cifar_batch(2).replace(3073, 1, "\x0A"));
  check_refused(folder, "data_batch_4.bin has the label 10 in record 1");
  std::filesystem::remove(folder.path() / "data_batch_4.bin");
  check_refused(folder, "data_batch_4.bin is missing");
}

TEST_CASE("IDX files are read as grey images") {
  const TemporaryFolder folder;
  write_idx(folder);
  const data::ImageData data = data::load_images(folder.path());
  CHECK(identical(data.test.images, Tensor::from<uint8_t>({'m', 'n', 'o', 'p', 'q', 'r'}, {1, 1, 2, 3})));
  CHECK(identical(data.train.labels, labels({2, 1})));
  CHECK(data.classes == 4);
}

TEST_CASE("a faulty IDX folder is refused with the file and the cause") {
  const TemporaryFolder folder;
  write_idx(folder);
  const auto refuses_labels = [&](const std::string& contents, const std::string& message) {
    folder.write("train-labels-idx1-ubyte", contents);
    check_refused(folder, "train-labels-idx1-ubyte " + message);
  };
  refuses_labels(idx_file({2}, "\1"), "is cut short");
  refuses_labels(idx_file({2}, "\1\1\1"), "holds more than its shape");
  refuses_labels(idx_file({3}, "\1\1\1"), "has 3 labels");
  refuses_labels(idx_file({2}, "\1\xC8"), "has the label 200 in record 1");
  refuses_labels(idx_file({2'000'000'000}, "\1"), "is cut short");
  refuses_labels(idx_file({1, 1, 2}, "\1\1"), "is not an IDX file of labels");
}

TEST_CASE("a gzipped header that claims more than there is allocates none of it") {
  const TemporaryFolder folder;
  write_idx(folder, '-', /*gzipped=*/true);
  const std::vector<uint8_t> noise = randint(0, 256, {200'000}, {DType::u8}).to_vector<uint8_t>();
  write_gzipped(folder.path() / "train-images-idx3-ubyte.gz",
                idx_file({100'000, 32, 32}, {noise.begin(), noise.end()}));
  reset_peak_memory();
  const int64_t before = memory_stats().live_bytes;
  check_refused(folder, "train-images-idx3-ubyte.gz is cut short");
  CHECK(memory_stats().peak_bytes - before < 10'000);
}
