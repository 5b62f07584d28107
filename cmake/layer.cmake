# mantissa_layer(NAME SOURCES ... [ABOVE layers...] [USES libraries...])
#
# One static library, mantissa::NAME. It sees the headers of the layers it stands ABOVE and no others, so an
# upward include does not compile. What it USES stays private, which keeps vendor headers out of users' builds.
function(mantissa_layer name)
  cmake_parse_arguments(LAYER "" "" "SOURCES;ABOVE;USES" ${ARGN})
  list(TRANSFORM LAYER_ABOVE PREPEND mantissa::)
  add_library(mantissa_${name} STATIC)
  add_library(mantissa::${name} ALIAS mantissa_${name})
  set_target_properties(mantissa_${name} PROPERTIES EXPORT_NAME ${name} UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  mantissa_unit(${name} main ${LAYER_SOURCES})
  target_compile_features(mantissa_${name} PUBLIC cxx_std_20)
  target_include_directories(mantissa_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
  target_link_libraries(mantissa_${name} PUBLIC ${LAYER_ABOVE} PRIVATE ${LAYER_USES})
endfunction()

# mantissa_unit(LAYER UNIT sources...)
#
# Adds sources that are compiled as one, because the standard headers take longer than most files' own code. A part
# with a library of its own is a unit of its own, so that only the programs that use it load that library.
function(mantissa_unit layer unit)
  list(TRANSFORM ARGN PREPEND src/)
  target_sources(mantissa_${layer} PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${unit})
endfunction()

# The same for sources that only read and write files, which further optimising would only make slower to build.
function(mantissa_file_unit layer unit)
  mantissa_unit(${layer} ${unit} ${ARGN})
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/mantissa_${layer}.dir/Unity/unity_${unit}_cxx.cxx
    PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endfunction()
