mantissa_layer(models
  SOURCES
    airbench/model.cpp airbench/whitening.cpp bart/config.cpp bart/model.cpp catalog.cpp
    decoders/config.cpp decoders/gpt2.cpp decoders/language_model.cpp decoders/llama.cpp decoders/rope_scaling.cpp
    generation/config.cpp generation/sampling.cpp generation/search.cpp json_fields.cpp
    lenet.cpp mnist_cnn.cpp resnet.cpp resnet9.cpp
  ABOVE nn
  USES $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# A model only calls ops, so optimising it further only slows the build.
target_compile_options(mantissa_models PRIVATE $<$<CONFIG:Release>:-O1>)
