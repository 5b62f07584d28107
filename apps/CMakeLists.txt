# Flags and presentation: optimising them further only slows the build.
add_compile_options($<$<CONFIG:Release>:-O1>)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_library(mantissa_app_support STATIC exit_status.cpp precision.cpp terminal.cpp)
target_link_libraries(mantissa_app_support PUBLIC mantissa::mantissa fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(mantissa_app_support PUBLIC MANTISSA_VERSION="${PROJECT_VERSION}")

add_library(mantissa_trainers STATIC
  config_file.cpp image_source.cpp starting_point.cpp train_flags.cpp
  train_images.cpp training.cpp)
target_link_libraries(mantissa_trainers PUBLIC mantissa_app_support PRIVATE tomlplusplus::tomlplusplus)

# Apart, so that the image trainers neither wait for it to compile nor load SentencePiece.
add_library(mantissa_text_trainer STATIC text_source.cpp train_text.cpp)
target_link_libraries(mantissa_text_trainer PUBLIC mantissa_trainers)

foreach(program train_cifar train_mnist train_bart)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE mantissa_trainers)
endforeach()
target_link_libraries(train_bart PRIVATE mantissa_text_trainer)

add_executable(mantissa_cli
  bench.cpp export.cpp formats.cpp mantissa.cpp predict.cpp quantize_file.cpp studies.cpp weight_roles.cpp)
target_link_libraries(mantissa_cli PRIVATE mantissa_text_trainer)
set_target_properties(mantissa_cli PROPERTIES OUTPUT_NAME mantissa)
