# What `cmake --install` puts in place, and how `cpack` makes a .deb of the same files.
if(NOT BATON_INSTALL)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_files ${CMAKE_INSTALL_LIBDIR}/cmake/baton)
install(TARGETS baton_shared baton_static EXPORT baton
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/baton.h TYPE INCLUDE)
install(EXPORT baton NAMESPACE baton:: FILE baton-config.cmake DESTINATION ${package_files})
write_basic_package_version_file(baton-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/baton-config-version.cmake DESTINATION ${package_files})

# Its paths are relative, since --prefix and cpack choose the prefix after this has run.
foreach(kind LIBDIR INCLUDEDIR)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_${kind} OUTPUT_VARIABLE pc_${kind}
             BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
endforeach()
list(JOIN library_needs " " pc_needs)
configure_file(packaging/baton.pc.in baton.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/baton.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT BATON_PROGRAM)
  return()
endif()

install(TARGETS baton)
install(FILES packaging/baton.service DESTINATION lib/systemd/system)
install(FILES packaging/client.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/baton)
install(FILES README.md TYPE DOC OPTIONAL)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS
        PATTERN node_modules EXCLUDE PATTERN __pycache__ EXCLUDE)

# These are derived from the program's --help, so it must be able to run here.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  find_package(Python3 3.9 REQUIRED)
  file(GLOB manual_sources packaging/manual/*)
  add_custom_command(
    OUTPUT manual/share/baton/baton.conf
    COMMAND ${CMAKE_COMMAND} -E rm -rf manual
    COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/packaging/manual/generate.py manual/share
            ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:baton>
    DEPENDS baton ${manual_sources}
    VERBATIM)
  add_custom_target(baton_manual ALL DEPENDS manual/share/baton/baton.conf)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/manual/share/ TYPE DATA)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "baton maintainers <root@localhost>" CACHE STRING "The .deb's Maintainer")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The program, which is both a node and its client, and libbaton with its header.
No node runs until /etc/baton/baton.conf has been filled in.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION admin)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # dpkg-shlibdeps cannot see the two libraries that are loaded with dlopen.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libgnutls30 (>= ${gnutls_VERSION}), \
libmicrohttpd12 (>= ${libmicrohttpd_VERSION}), passwd")
  file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA packaging/debian/*)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
      GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
