# find_package(Railyard) gives:
#   Railyard::railyard    the native API
#   Railyard::command     the railyard command
#   Railyard_PLUGIN       the path of the NCCL plugin
#   railyard_add_check(NAME TARGET [ARGUMENT...])
#                         a test that runs `railyard check` on the plugin that TARGET builds

get_filename_component(_railyard_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_railyard_prefix "${_railyard_prefix}/../../.." ABSOLUTE)

if(NOT TARGET Railyard::railyard)
  add_library(Railyard::railyard SHARED IMPORTED)
  set_target_properties(Railyard::railyard PROPERTIES
    IMPORTED_LOCATION "${_railyard_prefix}/lib/librailyard.so"
    IMPORTED_SONAME librailyard.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_railyard_prefix}/include")

  add_executable(Railyard::command IMPORTED)
  set_target_properties(Railyard::command PROPERTIES
    IMPORTED_LOCATION "${_railyard_prefix}/bin/railyard")
endif()

set(Railyard_PLUGIN "${_railyard_prefix}/lib/libnccl-net-railyard.so")
unset(_railyard_prefix)

function(railyard_add_check name target)
  add_test(NAME "${name}" COMMAND Railyard::command check "$<TARGET_FILE:${target}>" ${ARGN})
endfunction()
