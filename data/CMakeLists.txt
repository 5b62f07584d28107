mantissa_layer(data
  SOURCES
    checksum.cpp dataset.cpp held_out.cpp loader.cpp prefetcher.cpp unicode.cpp
    images/batch_decoder.cpp images/decoding.cpp images/image_data.cpp images/image_files.cpp images/image_loader.cpp
    images/image_transform.cpp images/picture.cpp images/resized_crop.cpp images/subsets.cpp
    images/layouts/cifar.cpp images/layouts/class_folders.cpp images/layouts/class_layout.cpp
    images/layouts/csv_file.cpp images/layouts/idx.cpp images/layouts/image_index.cpp images/layouts/label_table.cpp
    images/layouts/labelled_files.cpp images/layouts/table_images.cpp
    sources/file_tree.cpp sources/known_downloads.cpp
    text/corpus.cpp text/text_lines.cpp text/text_loader.cpp text/text_pieces.cpp text/token_text.cpp
    text/window_loader.cpp
  ABOVE ops
  USES ZLIB::ZLIB third_party::csv third_party::utf8proc $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
mantissa_file_unit(data decoding text/tokenizer.cpp text/valid_text.cpp)

if(MANTISSA_TOKENIZERS)
  mantissa_file_unit(data tokenizers
    text/tokenizers/byte_pairs.cpp text/tokenizers/characters.cpp text/tokenizers/json_parts.cpp
    text/tokenizers/loading.cpp text/tokenizers/sentence_pieces.cpp text/tokenizers/settings.cpp
    text/tokenizers/spelling.cpp text/tokenizers/steps.cpp)
  mantissa_unit(data encoding
    text/encoding/added_tokens.cpp text/encoding/merging.cpp text/encoding/patterns.cpp text/encoding/stages.cpp)
  target_link_libraries(mantissa_data PRIVATE
    third_party::sentencepiece third_party::sentencepiece_train third_party::pcre2)
else()
  target_sources(mantissa_data PRIVATE src/text/tokenizers/no_tokenizers.cpp)
endif()

if(MANTISSA_ARCHIVES)
  mantissa_unit(data main sources/archives.cpp)
  target_link_libraries(mantissa_data PRIVATE LibArchive::LibArchive)
else()
  mantissa_unit(data main sources/no_archives.cpp)
endif()

if(MANTISSA_DOWNLOADS)
  target_sources(mantissa_data PRIVATE src/sources/download.cpp)
  target_link_libraries(mantissa_data PRIVATE CURL::libcurl third_party::md)
else()
  target_sources(mantissa_data PRIVATE src/sources/no_download.cpp)
endif()
