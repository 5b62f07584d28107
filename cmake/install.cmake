# cmake --install, the package for find_package(mantissa), and cpack's .deb.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/mantissa)

set(layers core ops autograd amp)
if(MANTISSA_APPS)
  list(APPEND layers nn models data train)
  install(TARGETS mantissa EXPORT mantissa)
  install(DIRECTORY include/ TYPE INCLUDE)
endif()
foreach(layer ${layers})
  install(TARGETS mantissa_${layer} EXPORT mantissa INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
endforeach()

if(TARGET train_cifar)
  set(programs train_cifar train_mnist train_bart train_gpt mantissa_cli)
  # A library from outside the system's folders must still be found.
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${programs})
endif()
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

install(EXPORT mantissa NAMESPACE mantissa:: FILE targets.cmake DESTINATION ${package_folder})
configure_file(cmake/mantissa-config.cmake.in mantissa-config.cmake @ONLY)
write_basic_package_version_file(mantissa-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/mantissa-config.cmake ${PROJECT_BINARY_DIR}/mantissa-config-version.cmake
  third_party/helpers.cmake third_party/linked.cmake
  DESTINATION ${package_folder})

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
# dpkg-shlibdeps finds what the programs load. These are what linking the static libraries takes, and what is loaded later.
set(packages libdnnl-dev)
foreach(pair APPS:zlib1g-dev APPS:libfmt-dev APPS:libcsv-dev APPS:libutf8proc-dev APPS:libgraphicsmagick-q16-3
    TOKENIZERS:libsentencepiece-dev TOKENIZERS:libpcre2-dev
    ARCHIVES:libarchive-dev "DOWNLOADS:libcurl4-openssl-dev | libcurl-dev" DOWNLOADS:libmd-dev HAS_MPI:libopenmpi-dev)
  string(REGEX MATCH "(.*):(.*)" pair "${pair}")
  if(MANTISSA_APPS AND MANTISSA_${CMAKE_MATCH_1})
    list(APPEND packages "${CMAKE_MATCH_2}")
  endif()
endforeach()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  list(APPEND packages libomp-dev)
endif()
list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, cmake")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The mantissa project")
set(CPACK_PACKAGE_DESCRIPTION "A C++20 library and programs for training neural networks in mixed precision.")
set(CPACK_STRIP_FILES ON)
include(CPack)
