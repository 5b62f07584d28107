mantissa_layer(data
  SOURCES
    checksum.cpp cifar.cpp class_folders.cpp class_layout.cpp corpus.cpp csv_file.cpp dataset.cpp decoding.cpp
    file_tree.cpp held_out.cpp idx.cpp image_data.cpp image_index.cpp image_loader.cpp label_table.cpp
    labelled_files.cpp loader.cpp picture.cpp published_files.cpp table_images.cpp text_lines.cpp text_loader.cpp unicode.cpp
  ABOVE ops
  USES ZLIB::ZLIB third_party::csv third_party::utf8proc)

if(MANTISSA_TOKENIZERS)
  mantissa_file_unit(data tokenizers byte_pairs.cpp sentence_pieces.cpp tokenizer.cpp word_splitter.cpp)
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
