# What cuDNN does for the back end. It is not linked: see mantissa/core/vendor_library.h.
set(sources attention.cpp attention_graphs.cpp convolution.cpp describe.cpp descriptor.cpp engines.cpp graph.cpp)
list(TRANSFORM sources PREPEND cuda/cudnn/)
mantissa_unit(ops cudnn ${sources})
target_include_directories(mantissa_ops SYSTEM PRIVATE ${cudnn_INCLUDE_DIR})
target_compile_definitions(mantissa_ops PRIVATE MANTISSA_CUDNN_PATH="${cudnn_LIBRARY}")
