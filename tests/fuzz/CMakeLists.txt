# One libFuzzer program for each parser of our own. Other builds only compile them, so that they stay current.
add_library(fuzz_targets OBJECT cifar.cpp idx.cpp policy.cpp safetensors.cpp)
target_link_libraries(fuzz_targets PUBLIC mantissa::amp mantissa::nn mantissa::data)
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD ON)

if(MANTISSA_FUZZ)
  foreach(name cifar idx policy safetensors)
    add_executable(fuzz_${name} entry.cpp)
    target_compile_definitions(fuzz_${name} PRIVATE TARGET=fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_targets)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
