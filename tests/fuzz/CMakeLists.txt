# One program holds every target. It needs clang, so only scripts/fuzz asks for it.
file(GLOB sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/worker/modules/kv/*.c)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz PRIVATE ferry_harness)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
