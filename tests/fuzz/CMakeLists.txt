# A target names the few files of cli/, daemon/ and tls/ that it needs, to keep the build short.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB gnss_commands CONFIGURE_DEPENDS ${src}/cli/gnss*.c)
add_library(fuzz_parts STATIC rig.c ${gnss_commands} ${src}/cli/cli.c ${src}/daemon/config.c
                              ${src}/tls/files.c)
target_link_libraries(fuzz_parts PUBLIC baton_sim baton_gnss baton_trace)

add_library(fuzz_main OBJECT fuzz.c)
target_link_libraries(fuzz_main PUBLIC fuzz_parts)

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_main -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
