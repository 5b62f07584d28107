# The programs with which tests/gpu/run times the back end.
add_executable(record_clock gpu/record_clock/main.cpp)
target_link_libraries(record_clock PRIVATE mantissa_trainers)
