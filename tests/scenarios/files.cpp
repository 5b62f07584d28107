#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/data_files.h"
#include "support/models.h"

using namespace mantissa;
using namespace mantissa::test;

TEST_CASE("empty and scalar tensors round-trip") {
  const TemporaryFolder folder;
  const TensorMap tensors{{"empty", zeros({0, 3})}, {"scalar", full({}, 2.5)}};
  nn::save_safetensors(folder.path() / "odd.safetensors", {tensors});
  CHECK(differing(tensors, nn::load_safetensors(folder.path() / "odd.safetensors").tensors) == "");
}

TEST_CASE("a process that dies while replacing a file leaves the earlier one") {
  const TemporaryFolder folder;
  const auto path = folder.path() / "checkpoint.safetensors";
  nn::save_safetensors(path, {{{"w", one_by_one(1)}}});
  const Tensor large = zeros({100'000});
  const pid_t child = fork();
  if (child == 0) {
    // The system ends the child when its write crosses this size.
    const rlimit small_files{4096, 4096};
    const rlimit no_core{};
    setrlimit(RLIMIT_FSIZE, &small_files);
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, SIG_DFL);
    nn::save_safetensors(path, {{{"w", large}}});
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status));
  CHECK(identical(nn::load_safetensors(path).tensors.at("w"), one_by_one(1)));
}

TEST_CASE("the Python edition of CIFAR-10 is recognised, and the binary one is named") {
  const TemporaryFolder folder;
  std::filesystem::create_directory(folder.path() / "cifar-10-batches-py");
  folder.write("cifar-10-batches-py/data_batch_1", "\x80\x02}");
  for (const auto& path : {folder.path(), folder.path() / "cifar-10-batches-py"}) {
    check_error<InputError>([&] { data::load_images(path); },
                            "Python (pickle) edition of CIFAR-10; get the binary edition");
  }
}

TEST_CASE("MNIST's files load under either spelling, gzipped or not") {
  for (const char separator : {'-', '.'}) {
    for (const bool gzipped : {false, true}) {
      const TemporaryFolder folder;
      write_idx(folder, separator, gzipped);
      const auto pixels = data::load_images(folder.path()).train.images.to_vector<uint8_t>();
      CHECK(std::string(pixels.begin(), pixels.end()) == "abcdefghijkl");
    }
  }
}

TEST_CASE("half a gzip file, or an error page in its place, is named with the cause") {
  const TemporaryFolder folder;
  write_idx(folder, '-', /*gzipped=*/true);
  const std::string name = "train-images-idx3-ubyte.gz";
  std::filesystem::resize_file(folder.path() / name, std::filesystem::file_size(folder.path() / name) / 2);
  check_error<InputError>([&] { data::load_images(folder.path()); }, name + " is cut short");
  folder.write(name, "<html><body>404</body></html>");
  check_error<InputError>([&] { data::load_images(folder.path()); }, "it looks like a web page");
}

TEST_CASE("grey, palette and RGBA files among RGB ones all become three channels" *
          doctest::test_suite("pictures")) {
  const auto word = [](uint32_t value) { return idx_file({value}, "").substr(4); };
  const auto chunk = [&](const std::string& named) {
    return word(named.size() - 4) + named +
           word(crc32_z(0, reinterpret_cast<const Bytef*>(named.data()), named.size()));
  };
  // Of one pixel, in a deflate block that is not compressed.
  const auto png = [&](char kind, const std::string& pixel, const std::string& palette = "") {
    const std::string row = '\0' + pixel;
    const auto length = static_cast<char>(row.size());
    const std::string block{'\x78', 1, 1, length, 0, static_cast<char>(~length), '\xFF', 0};
    return "\x89PNG\r\n\x1A\n" + chunk("IHDR" + word(1) + word(1) + std::string{8, kind, 0, 0, 0}) +
           (palette.empty() ? "" : chunk("PLTE" + palette)) +
           chunk("IDAT" + block + pixel +
                 word(adler32_z(1, reinterpret_cast<const Bytef*>(row.data()), row.size()))) +
           chunk("IEND");
  };
  const TemporaryFolder folder;
  for (const char* name : {"train/a", "train/b", "test/a"})
    std::filesystem::create_directories(folder.path() / name);
  folder.write("train/a/grey.png", png(0, "g"));
  folder.write("train/a/palette.png", png(3, "\1", "xyzabc"));
  folder.write("train/b/rgb.png", png(2, "def"));
  folder.write("train/b/rgba.png", png(6, "hij\xFF"));
  folder.write("test/a/grey.png", png(4, "k\xFF"));
  const data::ImageData data = data::load_images(folder.path());
  const auto pixels = data.train.images.to_vector<uint8_t>();
  CHECK(std::string(pixels.begin(), pixels.end()) == "gggabcdefhij");
  CHECK(data.test.images.to_vector() == Floats(3, 'k'));
}
