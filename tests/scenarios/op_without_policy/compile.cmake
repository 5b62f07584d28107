# An op compiles with a precision class and roles, and not without either.
list(TRANSFORM INCLUDES PREPEND -I)

function(expect outcome definition)
  execute_process(
    COMMAND ${COMPILER} -std=c++20 -fsyntax-only ${INCLUDES} "-DDEFINITION=${definition}" ${CMAKE_CURRENT_LIST_DIR}/op.cpp
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  if(outcome STREQUAL "compiles" AND NOT status EQUAL 0)
    message(FATAL_ERROR "Op(${definition}) did not compile:\n${errors}")
  elseif(outcome STREQUAL "fails" AND status EQUAL 0)
    message(FATAL_ERROR "Op(${definition}) compiled")
  endif()
endfunction()

expect(compiles [[register_op({"identity", PrecisionClass::as_is, {Role::activation}})]])
expect(fails "")
expect(fails [[register_op({"identity"})]])
expect(fails [[register_op({"identity", PrecisionClass::as_is})]])
expect(fails [[register_op({"identity", {Role::activation}})]])
