# Two more programs build the ring their own way, whatever FERRY_SANITIZE is: one plain, since it
# steps through every instruction, and one with ThreadSanitizer.
foreach(program task_ring_crash task_ring_race)
  add_executable(${program} unit/${program}.c ../shared/ipc/task_ring.c ../shared/base/must.c
                            ../shared/base/text.c ../shared/log/log.c ../shared/log/line.c
                            ../shared/log/sink.c)
  target_include_directories(${program} PRIVATE .. ../shared/include)
  target_link_libraries(${program} PRIVATE PkgConfig::check Threads::Threads)
  set_target_properties(${program} PROPERTIES LINK_OPTIONS "")
  target_compile_options(${program} PRIVATE -O2 -g -fno-sanitize=all)
  add_dependencies(task_ring_test ${program})
endforeach()
target_compile_options(task_ring_race PRIVATE -fsanitize=thread)
target_link_options(task_ring_race PRIVATE -fsanitize=thread)

# ThreadSanitizer cannot start among the widely random addresses of newer kernels. Some containers
# forbid turning those off.
execute_process(COMMAND setarch -R true RESULT_VARIABLE forbidden ERROR_QUIET)
set(fixed_addresses setarch -R)
if(forbidden)
  set(fixed_addresses "")
endif()

add_test(NAME task_ring_crash COMMAND task_ring_crash)
add_test(NAME task_ring_race COMMAND ${fixed_addresses} $<TARGET_FILE:task_ring_race>)
set_tests_properties(task_ring_race PROPERTIES ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
