# mantissa_layer(NAME SOURCES ... [ABOVE layers...] [USES libraries...])
#
# One static library, mantissa::NAME. It sees the headers of the layers it stands ABOVE and no others, so an
# upward include does not compile. What it USES stays private, which keeps vendor headers out of users' builds.
function(mantissa_layer name)
  cmake_parse_arguments(LAYER "" "" "SOURCES;ABOVE;USES" ${ARGN})
  list(TRANSFORM LAYER_SOURCES PREPEND src/)
  list(TRANSFORM LAYER_ABOVE PREPEND mantissa::)
  add_library(mantissa_${name} STATIC ${LAYER_SOURCES})
  add_library(mantissa::${name} ALIAS mantissa_${name})
  target_compile_features(mantissa_${name} PUBLIC cxx_std_20)
  target_include_directories(mantissa_${name} PUBLIC include PRIVATE src)
  target_link_libraries(mantissa_${name} PUBLIC ${LAYER_ABOVE} PRIVATE ${LAYER_USES})
endfunction()
