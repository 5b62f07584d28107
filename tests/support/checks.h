#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <filesystem>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "mantissa/autograd/functions.h"
#include "mantissa/autograd/parameter.h"
#include "mantissa/autograd/tape.h"
#include "mantissa/core/error.h"

namespace mantissa {

namespace test {

using Floats = std::vector<float>;

/// Where the tests run: on the GPU if MANTISSA_TEST_DEVICE is cuda, and otherwise on the CPU.
Device device();
/// Its libraries may use TF32 where that is allowed, or not. The CPU and the stand-in always do.
inline bool is_real_gpu() {
  return device() == Device::cuda && !device_name(device()).starts_with("host stand-in");
}
inline Tensor here(const Tensor& values) { return values.detach_to(device()); }

inline Tensor tensor(const Floats& values) { return here(Tensor::from(values)); }
inline Tensor tensor(const Floats& values, const Shape& shape) { return here(Tensor::from(values, shape)); }
inline Tensor labels(const std::vector<int64_t>& values) { return here(Tensor::from(values)); }

/// A 1x1 matrix, so that a product with it is a product of numbers.
inline Tensor one_by_one(float value) { return tensor({value}, {1, 1}); }

/// Whether the dtypes, the shapes and all the values are equal.
bool identical(const Tensor& a, const Tensor& b);
double largest_difference(const Tensor& a, const Tensor& b);

/// Fails unless `action` throws an E whose message holds `expected`.
template <class E = Error>
void check_error(const std::function<void()>& action, const std::string& expected) {
  std::string message = "nothing was thrown";
  try {
    action();
    synchronize(device());
  } catch (const E& error) {
    message = error.what();
  }
  INFO("expected: ", expected, "\n          got: ", message);
  CHECK(message.find(expected) != std::string::npos);
}

/// What `action` writes to standard error.
std::string standard_error_of(const std::function<void()>& action);

class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Creates or replaces a file in the folder.
  std::filesystem::path write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

class ThreadCount {
 public:
  explicit ThreadCount(int threads);
  ~ThreadCount();
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  int outer_;
};

}  // namespace test
}  // namespace mantissa
