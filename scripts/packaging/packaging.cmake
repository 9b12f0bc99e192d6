# What module authors and operators get: the templates of `ferry new`, `cmake --install`, and the
# Debian package. Nothing that is installed names the prefix, so the tree can be moved.
set(here ${CMAKE_CURRENT_LIST_DIR})
set(staged ${PROJECT_BINARY_DIR}/packaging)
file(MAKE_DIRECTORY ${staged})

file(GLOB templates master/cli/new/*)
set_source_files_properties(master/cli/new.c PROPERTIES OBJECT_DEPENDS "${templates}"
  COMPILE_DEFINITIONS NEW_TEMPLATES="${PROJECT_SOURCE_DIR}/master/cli/new")

add_executable(ferry_manual ${here}/manual.c)
target_link_libraries(ferry_manual PRIVATE ferry_shared ferry_worker ferry_master)
set_target_properties(ferry_manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${staged})
add_custom_command(OUTPUT ${staged}/ferry.1.gz DEPENDS ferry_manual
  COMMAND ferry_manual > ${staged}/ferry.1
  COMMAND gzip -9nf ${staged}/ferry.1 VERBATIM)

# A module's tests link the harness as one object whose only global names are the API's, so that the
# module's own `buffer_free` or `settings` cannot clash with ferry's.
add_custom_command(OUTPUT ${staged}/libferry_harness.a DEPENDS ferry_harness
  COMMAND ld.bfd -r --gc-sections --gc-keep-exported --strip-debug
          --whole-archive $<TARGET_FILE:ferry_harness>
          --no-whole-archive ${gcc_folder}/libbacktrace.a -o harness.o
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=ferry_* harness.o
  COMMAND ${CMAKE_AR} rcs libferry_harness.a harness.o
  WORKING_DIRECTORY ${staged} VERBATIM)
add_custom_target(packaging ALL DEPENDS ${staged}/ferry.1.gz ${staged}/libferry_harness.a)

set(harness_needs -luv -lnettle -pthread)
if(FERRY_SANITIZE)
  list(APPEND harness_needs -fsanitize=${FERRY_SANITIZE})
endif()
list(JOIN harness_needs " " harness_flags)
configure_file(${here}/ferry.pc.in ${staged}/ferry.pc @ONLY)
configure_file(${here}/ferry-harness.pc.in ${staged}/ferry-harness.pc @ONLY)

# ferry_package(FOLDER HEADERS HARNESS): the files that find_package(ferry) reads.
include(CMakePackageConfigHelpers)
function(ferry_package folder headers harness)
  configure_file(${here}/ferry-config.cmake.in ${folder}/ferry-config.cmake @ONLY)
  write_basic_package_version_file(${folder}/ferry-config-version.cmake
                                   COMPATIBILITY AnyNewerVersion)
endfunction()
ferry_package(${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/shared/include
              ${staged}/libferry_harness.a)
ferry_package(${staged}/cmake [[${CMAKE_CURRENT_LIST_DIR}/../../../include]]
              [[${CMAKE_CURRENT_LIST_DIR}/../../libferry_harness.a]])

# The folders are fixed: the executable finds lib/ferry/modules from bin.
install(TARGETS ferry DESTINATION bin)
install(TARGETS ${shipped} DESTINATION lib/ferry/modules)
install(DIRECTORY shared/include/ DESTINATION include FILES_MATCHING PATTERN *.h)
install(FILES ${staged}/libferry_harness.a DESTINATION lib)
install(FILES ${staged}/ferry.pc ${staged}/ferry-harness.pc DESTINATION lib/pkgconfig)
install(DIRECTORY ${staged}/cmake/ DESTINATION lib/cmake/ferry)
install(FILES ${here}/ferry.service DESTINATION lib/systemd/system)
install(FILES ${staged}/ferry.1.gz DESTINATION share/man/man1)
install(FILES ${here}/completion.sh DESTINATION share/bash-completion/completions RENAME ferry)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/ferry)
install(DIRECTORY docs DESTINATION share/doc/ferry)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ferry maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "application server for native network services")
set(CPACK_PACKAGE_DESCRIPTION "ferry runs shared objects on every core, contains their crashes, and
deploys new code without closing a connection. This package has the server,
its shipped modules, and the headers and test harness for writing more.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libssl3) # loaded when it is needed, so the linker does not list it
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, make, cmake, libuv1-dev, nettle-dev")
include(CPack)
