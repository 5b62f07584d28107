# Fails if the OBJECTS of one instruction set define a function outside the namespace VARIANT. The linker could pick
# that copy for callers on a processor that lacks the instructions.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "found no functions in ${OBJECTS}")
endif()
list(FILTER functions EXCLUDE REGEX "::cpu::${VARIANT}::")
if(functions)
  list(JOIN functions "\n" functions)
  message(FATAL_ERROR "code for ${VARIANT} could be linked into other callers:\n${functions}")
endif()
