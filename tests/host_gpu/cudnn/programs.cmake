target_sources(host_gpu PRIVATE
  host_gpu/cudnn/api.cpp host_gpu/cudnn/engines.cpp host_gpu/cudnn/graph.cpp host_gpu/cudnn/interpreter.cpp)
target_include_directories(host_gpu SYSTEM PUBLIC ${cudnn_INCLUDE_DIR})
target_link_libraries(host_gpu PUBLIC ${cudnn_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(host_gpu INTERFACE LINKER:--export-dynamic-symbol=cudnn*)

# The real cuDNN chooses and builds an H100's engines, while the models take a dry step on the stand-in.
add_executable(test_h100_engines host_gpu/cudnn/h100_engines.cpp)
target_link_libraries(test_h100_engines PRIVATE host_gpu test_support)
target_compile_definitions(test_h100_engines PRIVATE DRIVER_LIBRARY="${CUDA_cuda_driver_LIBRARY}")
add_test(NAME h100_engines COMMAND test_h100_engines)
set_tests_properties(h100_engines PROPERTIES ENVIRONMENT "MANTISSA_TEST_DEVICE=cuda;HOST_GPU_DRY=1" LABELS long)
