mantissa_layer(core
  SOURCES allocator.cpp arena.cpp device.cpp dims.cpp dtype.cpp file.cpp number_format.cpp print.cpp random.cpp
    scope.cpp tensor.cpp text.cpp view.cpp)

if(MANTISSA_HAS_CUDA)
  mantissa_unit(core cuda cuda/commands.cpp cuda/gpu.cpp cuda/uploader.cpp)
  target_link_libraries(mantissa_core PRIVATE CUDA::cudart_static)
else()
  target_sources(mantissa_core PRIVATE src/no_cuda.cpp)
endif()
