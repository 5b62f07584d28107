#pragma once

#include <cudnn.h>

#include <memory>
#include <span>
#include <vector>

#include "cuda/vendors/vendor.h"

namespace mantissa::ops::cuda {

inline constexpr VendorLibrary cudnn{"libcudnn.so.9", MANTISSA_CUDNN_PATH};

/// It launches on the GPU's one stream.
cudnnHandle_t cudnn_handle();

/// Throws unless the status is a success.
void check(cudnnStatus_t status, const char* function);

constexpr auto attribute_type(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto attribute_type(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
constexpr auto attribute_type(float /*value*/) { return CUDNN_TYPE_FLOAT; }
constexpr auto attribute_type(void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto attribute_type(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
constexpr auto attribute_type(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto attribute_type(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto attribute_type(cudnnPointwiseMode_t /*value*/) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto attribute_type(cudnnReduceTensorOp_t /*value*/) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
constexpr auto attribute_type(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto attribute_type(cudnnBackendNumericalNote_t /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }

/// A handle to one object of cuDNN's graph API, which is given its attributes, finalized, and then read. It
/// keeps alive the descriptors that it was made from.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <class T>
  Descriptor& set(Name name, const T& value) {
    return write(name, attribute_type(value), 1, &value);
  }
  template <class Range>
  Descriptor& set_all(Name name, const Range& values) {
    return write(name, attribute_type(*values.begin()), std::ssize(values), &*values.begin());
  }
  Descriptor& set_part(Name name, const Descriptor& part) { return set_parts(name, {&part, 1}); }
  Descriptor& set_parts(Name name, std::span<const Descriptor> parts);

  Descriptor& finalize();
  /// For one that cuDNN may turn down.
  bool try_finalize();

  template <class T>
  std::vector<T> get_all(Name name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(read(name, attribute_type(T{}), most, values.data()));
    return values;
  }
  /// Those of an attribute that lists descriptors of this type.
  std::vector<Descriptor> get_parts(Name name, cudnnBackendDescriptorType_t type, int64_t most) const;

 private:
  Descriptor& write(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  int64_t read(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  std::vector<std::shared_ptr<const Descriptor>> sources_;
  std::shared_ptr<void> handle_;
};

}  // namespace mantissa::ops::cuda
