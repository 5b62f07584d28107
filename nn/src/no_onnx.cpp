#include "mantissa/core/error.h"
#include "mantissa/nn/onnx.h"

namespace mantissa::nn {

void export_onnx(ModuleBase& /*model*/, const std::vector<OnnxInput>& /*inputs*/,
                 const OnnxForward& /*forward*/, const std::filesystem::path& /*path*/,
                 const OnnxOptions& /*options*/) {
  throw InputError("this build has MANTISSA_ONNX off; configure it with -DMANTISSA_ONNX=ON to export");
}

}  // namespace mantissa::nn
