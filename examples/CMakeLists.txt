add_executable(custom_model custom_model.cpp)
target_link_libraries(custom_model PRIVATE mantissa::mantissa)
