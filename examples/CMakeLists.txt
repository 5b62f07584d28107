# This folder is also a project of its own, which builds against an installed mantissa.
cmake_minimum_required(VERSION 3.22)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(mantissa_examples LANGUAGES CXX)
  find_package(mantissa REQUIRED)
  if(MANTISSA_HAS_CUDA)
    set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "GPU architectures")
    mantissa_enable_cuda()
  endif()
endif()

add_executable(custom_model custom_model.cpp)
target_link_libraries(custom_model PRIVATE mantissa::mantissa)

add_executable(own_data own_data.cpp)
target_link_libraries(own_data PRIVATE mantissa::mantissa)

# An op of one's own. Its kernels for the GPU are a second target, so that the tests can put others in their place.
add_library(fused_layer_norm OBJECT fused_layer_norm/op.cpp)
target_include_directories(fused_layer_norm PUBLIC .)
target_link_libraries(fused_layer_norm PUBLIC mantissa::mantissa)
if(MANTISSA_HAS_CUDA)
  target_compile_definitions(fused_layer_norm PRIVATE WITH_CUDA)
  add_library(fused_layer_norm_cuda STATIC fused_layer_norm/launch.cu)
  target_link_libraries(fused_layer_norm_cuda PRIVATE mantissa::core)
  target_compile_options(fused_layer_norm_cuda PRIVATE --expt-relaxed-constexpr)
  set_target_properties(fused_layer_norm_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None)
else()
  add_library(fused_layer_norm_cuda INTERFACE)
endif()

add_executable(check_fused_layer_norm fused_layer_norm/check.cpp)
target_link_libraries(check_fused_layer_norm PRIVATE fused_layer_norm fused_layer_norm_cuda)
