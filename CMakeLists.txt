cmake_minimum_required(VERSION 3.20)
project(ferry VERSION 0.1.0 LANGUAGES C)

option(FERRY_TESTS "Build the unit tests and the modules that system tests load" OFF)
option(FERRY_BENCH "Build the load generator and the other benchmark programs" OFF)
option(FERRY_WERROR "Treat warnings as errors" OFF)
set(FERRY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-unused-parameter -fno-plt
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(FERRY_WERROR)
  add_compile_options(-Werror)
endif()
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(json REQUIRED IMPORTED_TARGET json-c)
pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(openssl REQUIRED openssl>=3.0) # its headers: it is loaded when it is needed
pkg_search_module(msgpack REQUIRED IMPORTED_TARGET msgpack-c msgpack)

# libbacktrace comes with GCC, in a folder that other compilers and tools do not search.
execute_process(COMMAND gcc -print-file-name= OUTPUT_VARIABLE gcc_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE)
configure_file(${gcc_folder}/include/backtrace.h include/backtrace.h COPYONLY)

# ferry_part(NAME FOLDER [EXCLUDE_REGEX]): the objects of every C file under a folder.
function(ferry_part name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  if(ARGN)
    list(FILTER sources EXCLUDE REGEX "^${PROJECT_SOURCE_DIR}/${folder}/(${ARGN})")
  endif()
  add_library(${name} OBJECT ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} shared/include)
  target_include_directories(${name} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include
                                                    ${openssl_INCLUDE_DIRS})
  target_compile_definitions(${name} PUBLIC FERRY_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PUBLIC PkgConfig::uv PkgConfig::msgpack Threads::Threads)
endfunction()

# ferry_module(NAME FOLDER SOURCE...): FOLDER/NAME.so, on the public header alone.
function(ferry_module name folder)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/shared/include)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY
                                                     ${PROJECT_BINARY_DIR}/${folder})
endfunction()

ferry_part(ferry_shared shared)
ferry_part(ferry_worker worker "modules/|harness/")
ferry_part(ferry_master master "main.c")
target_link_libraries(ferry_worker PUBLIC PkgConfig::nettle ${gcc_folder}/libbacktrace.a ${CMAKE_DL_LIBS})
target_link_libraries(ferry_master PUBLIC PkgConfig::yaml PkgConfig::json PkgConfig::nettle m)

add_executable(ferry master/main.c)
if(FERRY_SANITIZE OR NOT CMAKE_BUILD_TYPE MATCHES "^Rel")
  target_link_libraries(ferry PRIVATE ferry_shared ferry_worker ferry_master)
else()
  # A request passes through many small files, so the server's own copy is optimised as a whole.
  ferry_part(ferry_shared_whole shared)
  ferry_part(ferry_worker_whole worker "modules/|harness/")
  set(whole -O3 -flto)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    list(APPEND whole --param=inline-unit-growth=150) # the default runs out before the hot paths
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
      list(APPEND whole -mstringop-strategy=libcall) # `rep stos` is slow to start on a small struct
    endif()
  endif()
  target_compile_options(ferry_shared_whole PRIVATE ${whole})
  target_compile_options(ferry_worker_whole PRIVATE ${whole})
  set_target_properties(ferry_shared_whole ferry_worker_whole PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_options(ferry PRIVATE ${whole} -flto=auto)
  target_link_libraries(ferry PRIVATE ferry_shared_whole ferry_worker_whole ferry_master
                                      $<TARGET_PROPERTY:ferry_worker,INTERFACE_LINK_LIBRARIES>)
endif()
target_link_options(ferry PRIVATE -Wl,--as-needed
                    -Wl,--dynamic-list=${PROJECT_SOURCE_DIR}/shared/include/ferry.exports)
set_property(TARGET ferry PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/shared/include/ferry.exports)

ferry_part(ferry_harness_objects worker/harness)
add_library(ferry_harness STATIC)
target_link_libraries(ferry_harness PUBLIC ferry_shared ferry_worker ferry_harness_objects)

file(GLOB shipped CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/worker/modules worker/modules/*)
foreach(name ${shipped})
  file(GLOB sources CONFIGURE_DEPENDS worker/modules/${name}/*.c)
  ferry_module(${name} modules ${sources})
  include(worker/modules/${name}/module.cmake OPTIONAL)
endforeach()

include(scripts/packaging/packaging.cmake)

if(FERRY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FERRY_BENCH)
  add_subdirectory(tests/bench)
endif()
