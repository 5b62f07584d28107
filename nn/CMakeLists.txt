mantissa_layer(nn
  SOURCES
    attention.cpp convolutions.cpp init.cpp layers.cpp linear.cpp lora.cpp module.cpp module_call.cpp
    norms.cpp plain_members.cpp printing.cpp recurrent.cpp safetensors.cpp safetensors_header.cpp skip_init.cpp
    state.cpp weight_files.cpp weight_loading.cpp
  ABOVE autograd
  USES $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB)

if(MANTISSA_ONNX)
  mantissa_file_unit(nn onnx
    onnx/export.cpp onnx/graph.cpp onnx/layer_mappings.cpp onnx/mappings.cpp onnx/recurrent_mappings.cpp onnx/trace.cpp)
  target_link_libraries(mantissa_nn PRIVATE $<BUILD_INTERFACE:third_party::onnx_schema>)
else()
  target_sources(mantissa_nn PRIVATE src/no_onnx.cpp)
endif()
