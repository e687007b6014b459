# libbaton, shared and static. Both are made from one object in which only baton_* is global, so a
# program that links either can have a buffer_free() of its own.
set(parts baton_library baton_client baton_tls baton_wire baton_os baton_base)
set_target_properties(${parts} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(baton_library PUBLIC include)

list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
list(INSERT archives 1 --no-whole-archive)
add_custom_command(
  OUTPUT libbaton.o
  COMMAND ${CMAKE_LINKER} -r -o libbaton.o --whole-archive ${archives}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=baton_* libbaton.o
  DEPENDS ${parts}
  VERBATIM)
add_custom_target(baton_object DEPENDS libbaton.o)

set(library_needs ${nettle_LDFLAGS} ${zlib_LDFLAGS} -lm -ldl -pthread)
foreach(kind shared static)
  string(TOUPPER ${kind} type)
  add_library(baton_${kind} ${type} ${PROJECT_BINARY_DIR}/libbaton.o)
  add_dependencies(baton_${kind} baton_object)
  set_target_properties(baton_${kind} PROPERTIES OUTPUT_NAME baton LINKER_LANGUAGE C)
  target_link_libraries(baton_${kind} PRIVATE ${library_needs})
  target_include_directories(baton_${kind} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

set_target_properties(baton_shared PROPERTIES EXPORT_NAME baton VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(baton_static PROPERTIES EXPORT_NAME static)
# A name lookup may still be running in its thread when the last handle has been closed.
target_link_options(baton_shared PRIVATE -Wl,-z,nodelete)
add_library(baton::baton ALIAS baton_shared)
add_library(baton::static ALIAS baton_static)

if(BATON_TESTS)
  file(GLOB driver_sources CONFIGURE_DEPENDS tests/library/*.c)
  add_executable(library_driver ${driver_sources})
  target_link_libraries(library_driver PRIVATE baton::static)
  target_link_options(library_driver PRIVATE -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=strdup)
  foreach(name lock robot)
    add_executable(example_${name} examples/c/${name}.c)
    target_link_libraries(example_${name} PRIVATE baton::baton)
  endforeach()
endif()
