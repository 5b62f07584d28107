#include "support/checks.h"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "mantissa/core/file.h"
#include "mantissa/ops/runtime.h"

namespace mantissa::test {

Device device() {
  static const char* const name = std::getenv("MANTISSA_TEST_DEVICE");
  return name != nullptr && std::string_view(name) == "cuda" ? Device::cuda : Device::cpu;
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.to_vector<double>() == b.to_vector<double>();
}

double largest_difference(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  double largest = 0;
  for (size_t i = 0; i < left.size() && !std::isnan(largest); ++i) {
    const double difference = std::abs(left[i] - right[i]);
    if (!(difference <= largest)) largest = difference;
  }
  return largest;
}

std::string standard_error_of(const std::function<void()>& action) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.write("stderr", "");
  const auto redirect = [](const int* descriptor) {
    dup2(*descriptor, STDERR_FILENO);
    close(*descriptor);
  };
  int outer = dup(STDERR_FILENO);
  const std::unique_ptr<int, decltype(redirect)> restores(&outer, redirect);
  const int capture = open(file.c_str(), O_WRONLY);
  redirect(&capture);
  action();
  return read_text_file(file, 1 << 20);
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "mantissa-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, const std::string& contents) const {
  std::ofstream(path_ / name, std::ios::binary) << contents;
  return path_ / name;
}

ThreadCount::ThreadCount(int threads) : outer_(num_threads()) { set_num_threads(threads); }

ThreadCount::~ThreadCount() { set_num_threads(outer_); }

}  // namespace mantissa::test
