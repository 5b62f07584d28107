# What cuDNN does for the back end. It is not linked: see mantissa/core/vendor_library.h.
mantissa_unit(ops cudnn cuda/cudnn/convolution.cpp cuda/cudnn/cudnn_convolution.cpp)
target_include_directories(mantissa_ops SYSTEM PRIVATE ${cudnn_INCLUDE_DIR})
target_compile_definitions(mantissa_ops PRIVATE MANTISSA_CUDNN_PATH="${cudnn_LIBRARY}")
