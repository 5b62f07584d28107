# The programs with which tests/gpu/run times the back end.
add_executable(record_clock gpu/record_clock/main.cpp)
target_link_libraries(record_clock PRIVATE mantissa_trainers)

add_library(kernel_rates_objects OBJECT
  gpu/kernel_rates/kernels.cpp gpu/kernel_rates/main.cpp gpu/kernel_rates/transformer.cpp)
set_target_properties(kernel_rates_objects PROPERTIES UNITY_BUILD ON)
target_include_directories(kernel_rates_objects PRIVATE .)
target_link_libraries(kernel_rates_objects PUBLIC mantissa::mantissa CUDA::cudart_static)
add_executable(kernel_rates)
target_link_libraries(kernel_rates PRIVATE kernel_rates_objects)
add_executable(kernel_rates_on_host_gpu)
target_link_libraries(kernel_rates_on_host_gpu PRIVATE host_gpu kernel_rates_objects)

add_test(NAME gpu_runner COMMAND Python3::Interpreter -B -m unittest test_runner
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/gpu)
set_tests_properties(gpu_runner PROPERTIES ENVIRONMENT KERNEL_RATES=$<TARGET_FILE:kernel_rates_on_host_gpu>)

# The long tests of this folder, which the other runs of these programs leave out.
set(large_models --source-file=*/tests/gpu/* --test-suite=long)
add_test(NAME large_models_on_gpu COMMAND test_gpu ${large_models})
add_test(NAME large_models_on_host_gpu COMMAND test_host_gpu ${large_models})
add_test(NAME large_models_on_host_gpu_old COMMAND test_host_gpu ${large_models})
set_tests_properties(large_models_on_gpu large_models_on_host_gpu large_models_on_host_gpu_old PROPERTIES
  ENVIRONMENT MANTISSA_TEST_DEVICE=cuda LABELS long)
set_tests_properties(large_models_on_gpu PROPERTIES SKIP_RETURN_CODE 77)
set_property(TEST large_models_on_host_gpu_old APPEND PROPERTY ENVIRONMENT HOST_GPU_OLD=1)
