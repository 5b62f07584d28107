mantissa_layer(data SOURCES cifar.cpp idx.cpp image_data.cpp image_loader.cpp ABOVE ops USES ZLIB::ZLIB)

if(MANTISSA_DOWNLOADS)
  target_sources(mantissa_data PRIVATE src/download.cpp)
  target_link_libraries(mantissa_data PRIVATE CURL::libcurl LibArchive::LibArchive third_party::md)
else()
  target_sources(mantissa_data PRIVATE src/no_download.cpp)
endif()
