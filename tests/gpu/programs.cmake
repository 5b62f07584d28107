# The tests that follow MANTISSA_TEST_DEVICE, linked once for a real GPU and once with the stand-in of host_gpu/.
mantissa_test_objects(gpu)
set(device_tests test_support ops_tests op_table_tests amp_tests data_tests train_tests scenarios_tests gpu_tests
  models_tests fused_layer_norm)

add_executable(test_gpu)
target_link_libraries(test_gpu PRIVATE ${device_tests} fused_layer_norm_cuda)
add_test(NAME gpu COMMAND test_gpu --test-suite-exclude=long)
set_tests_properties(gpu PROPERTIES ENVIRONMENT MANTISSA_TEST_DEVICE=cuda SKIP_RETURN_CODE 77)

include(gpu/measures.cmake)

add_library(host_gpu OBJECT host_gpu/compiled/elementwise.cpp host_gpu/compiled/reductions.cpp host_gpu/cublaslt.cpp
  host_gpu/kernel_log.cpp host_gpu/memory.cpp host_gpu/runtime.cpp)
# Integers wrap around on a GPU.
target_compile_options(host_gpu PRIVATE -O1 -fwrapv)
target_include_directories(host_gpu PRIVATE . ../ops/src)
target_link_libraries(host_gpu PUBLIC mantissa::ops CUDA::cublasLt)
# The library looks these up by name, and must find the stand-in's before the vendor's.
target_link_options(host_gpu INTERFACE LINKER:--export-dynamic-symbol=cublasLt*)
include(host_gpu/cudnn/programs.cmake)

if(nccl_INCLUDE_DIR)
  target_include_directories(gpu_tests PRIVATE ../train/src)
  target_compile_definitions(gpu_tests PRIVATE WITH_NCCL)
  target_sources(host_gpu PRIVATE host_gpu/nccl.cpp)
  target_include_directories(host_gpu SYSTEM PRIVATE ${nccl_INCLUDE_DIR})
  target_link_options(host_gpu INTERFACE LINKER:--export-dynamic-symbol=nccl*)
  if(MANTISSA_HAS_MPI)
    target_compile_definitions(host_gpu PRIVATE WITH_MPI)
    target_link_libraries(host_gpu PUBLIC MPI::MPI_CXX)
    add_executable(test_ranks_on_host_gpu)
    target_link_libraries(test_ranks_on_host_gpu PRIVATE host_gpu ranks_tests test_support)
    mantissa_ranks_test(ranks_on_host_gpu 2 test_ranks_on_host_gpu MANTISSA_TEST_DEVICE=cuda)
  endif()
endif()

add_executable(test_host_gpu host_gpu/example_launch.cpp host_gpu/protection.cpp)
target_link_libraries(test_host_gpu PRIVATE host_gpu ${device_tests})
add_test(NAME host_gpu COMMAND test_host_gpu --test-suite-exclude=long)
add_test(NAME host_gpu_old COMMAND test_host_gpu --test-suite-exclude=long)
set_tests_properties(host_gpu PROPERTIES ENVIRONMENT "MANTISSA_TEST_DEVICE=cuda;HOST_GPU_ALL_KERNELS=1")
set_tests_properties(host_gpu_old PROPERTIES ENVIRONMENT "MANTISSA_TEST_DEVICE=cuda;HOST_GPU_OLD=1" LABELS long)
# The longest tests start first.
set_tests_properties(host_gpu host_gpu_old PROPERTIES COST 100)

add_executable(test_dry_run gpu/dry_run/main.cpp)
target_link_libraries(test_dry_run PRIVATE host_gpu test_support)
add_test(NAME dry_run COMMAND test_dry_run)
set_tests_properties(dry_run PROPERTIES ENVIRONMENT "MANTISSA_TEST_DEVICE=cuda;HOST_GPU_DRY=1")

if("90" IN_LIST CMAKE_CUDA_ARCHITECTURES)
  # Where the toolkit lacks it, scripts/test installs NVIDIA's wheel.
  file(GLOB wheel_programs ${PROJECT_BINARY_DIR}/disassembler/lib/*/site-packages/nvidia/*/bin)
  find_program(cuobjdump cuobjdump HINTS ${CUDAToolkit_BIN_DIR} ${wheel_programs})
  add_test(NAME machine_code COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/gpu/machine_code/budget.py
    ${cuobjdump} $<TARGET_FILE:mantissa_ops>)
endif()

add_test(NAME scenarios_on_gpu COMMAND test_gpu --source-file=*/scenarios/*)
set_tests_properties(scenarios_on_gpu PROPERTIES ENVIRONMENT MANTISSA_TEST_DEVICE=cuda SKIP_RETURN_CODE 77 LABELS scenarios)

foreach(program train_cifar train_bart train_gpt)
  add_executable(${program}_on_host_gpu ../apps/trainers/${program}.cpp)
  target_link_libraries(${program}_on_host_gpu PRIVATE host_gpu mantissa_text_trainer)
endforeach()
mantissa_program_test(device_flags)
