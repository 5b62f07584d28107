mantissa_layer(data
  SOURCES
    checksum.cpp cifar.cpp class_folders.cpp class_layout.cpp dataset.cpp file_tree.cpp idx.cpp image_data.cpp
    image_file.cpp image_loader.cpp loader.cpp published_files.cpp text_data.cpp text_loader.cpp
  ABOVE ops
  USES ZLIB::ZLIB third_party::stb)

if(MANTISSA_TOKENIZERS)
  mantissa_unit(data tokenizers byte_pairs.cpp tokenizer.cpp)
  target_link_libraries(mantissa_data PRIVATE
    third_party::sentencepiece third_party::sentencepiece_train third_party::pcre2
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
else()
  target_sources(mantissa_data PRIVATE src/no_tokenizers.cpp)
endif()

if(MANTISSA_ARCHIVES)
  mantissa_unit(data main archives.cpp)
  target_link_libraries(mantissa_data PRIVATE LibArchive::LibArchive)
else()
  mantissa_unit(data main no_archives.cpp)
endif()

if(MANTISSA_DOWNLOADS)
  target_sources(mantissa_data PRIVATE src/download.cpp)
  target_link_libraries(mantissa_data PRIVATE CURL::libcurl third_party::md)
else()
  target_sources(mantissa_data PRIVATE src/no_download.cpp)
endif()
