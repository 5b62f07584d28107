# Flags for the project's own code. None names an instruction set: see ops/CMakeLists.txt.

# Option structs are filled in part, with designated initialisers, so missing fields are no mistake.
set(cxx_flags -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
# Position-independent code would otherwise inline no public function.
list(APPEND cxx_flags -fno-semantic-interposition)
# Each op clears and copies a few small structs, for which GCC's "rep" instructions are slow to start.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND cxx_flags -mstringop-strategy=libcall)
endif()
# A project that fetches this one and names no build type still wants it to be fast.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  list(APPEND cxx_flags -O2)
endif()
if(MANTISSA_WERROR)
  list(APPEND cxx_flags -Werror)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()

# The hot loops ask for -O3 themselves; elsewhere it only slows the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(MANTISSA_SANITIZE)
  list(APPEND cxx_flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(MANTISSA_FUZZ)
  list(APPEND cxx_flags -fsanitize=fuzzer-no-link)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")
