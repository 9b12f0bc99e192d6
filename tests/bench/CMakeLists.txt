# The programs that scripts/bench drives, in the build's bench/ folder.
pkg_check_modules(ssl REQUIRED IMPORTED_TARGET openssl)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(load load.c address.c client.c script.c)
target_include_directories(load PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(load PRIVATE PkgConfig::ssl)
target_compile_options(load PRIVATE -O3) # vectorises the comparison of replies

add_executable(floor floor.c address.c script.c)
target_include_directories(floor PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(floor PRIVATE PkgConfig::uv PkgConfig::ssl)

ferry_module(bench bench module/bench.c module/calls.c module/futures.c module/messages.c
             module/pipelines.c module/routes.c module/tasks.c)
