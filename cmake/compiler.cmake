# Flags for the project's own code. None names an instruction set: see ops/CMakeLists.txt.

# Option structs are filled in part, with designated initialisers, so missing fields are no mistake.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(MANTISSA_WERROR)
  add_compile_options(-Werror)
endif()

# The hot loops ask for -O3 themselves; elsewhere it only slows the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

if(MANTISSA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
