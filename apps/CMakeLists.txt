add_library(mantissa_app_support STATIC exit_status.cpp precision.cpp terminal.cpp)
target_link_libraries(mantissa_app_support PUBLIC mantissa::mantissa fmt::fmt CLI11::CLI11)
target_compile_definitions(mantissa_app_support PUBLIC MANTISSA_VERSION="${PROJECT_VERSION}")

# Objects first, so that the tests can link the same program to their stand-in for a GPU.
add_library(train_cifar_objects OBJECT plan_table.cpp progress_display.cpp train_cifar.cpp train_flags.cpp)
target_link_libraries(train_cifar_objects PUBLIC mantissa_app_support)
add_executable(train_cifar)
target_link_libraries(train_cifar PRIVATE train_cifar_objects)

add_executable(mantissa_cli bench.cpp formats.cpp mantissa.cpp quantize_file.cpp)
target_link_libraries(mantissa_cli PRIVATE mantissa_app_support nlohmann_json::nlohmann_json)
set_target_properties(mantissa_cli PROPERTIES OUTPUT_NAME mantissa)
