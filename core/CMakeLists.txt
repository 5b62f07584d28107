mantissa_layer(core
  SOURCES
    allocator.cpp arena.cpp context.cpp device.cpp dims.cpp dlpack.cpp dtype.cpp file.cpp growing_file.cpp
    messages.cpp number_format.cpp print.cpp random.cpp ranks.cpp scope.cpp tensor.cpp text.cpp vendor_library.cpp
    view.cpp
  USES $<BUILD_INTERFACE:third_party::dlpack> ${CMAKE_DL_LIBS})

if(MANTISSA_HAS_CUDA)
  mantissa_unit(core cuda cuda/commands.cpp cuda/gpu.cpp cuda/uploader.cpp)
  target_link_libraries(mantissa_core PRIVATE CUDA::cudart_static)
else()
  target_sources(mantissa_core PRIVATE src/no_cuda.cpp)
endif()
