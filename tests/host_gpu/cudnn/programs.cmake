target_sources(host_gpu PRIVATE host_gpu/cudnn/convolution.cpp)
target_include_directories(host_gpu SYSTEM PRIVATE ${cudnn_INCLUDE_DIR})
target_link_libraries(host_gpu PUBLIC ${cudnn_LIBRARY})
target_link_options(host_gpu INTERFACE LINKER:--export-dynamic-symbol=cudnn*)
