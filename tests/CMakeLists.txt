pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

add_library(ferry_master_library STATIC)
target_link_libraries(ferry_master_library PUBLIC ferry_master ferry_harness)

# Modules for the system tests.
file(GLOB sources CONFIGURE_DEPENDS system/modules/*.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  ferry_module(test_module_${name} tests/modules ${source})
  set_target_properties(test_module_${name} PROPERTIES OUTPUT_NAME ${name})
endforeach()
target_link_libraries(test_module_hiredis PRIVATE PkgConfig::hiredis)

# One program for each unit test. NAME.cmake beside it may add to the target.
file(GLOB sources CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ferry_master_library ferry_harness PkgConfig::check)
  include(unit/${name}.cmake OPTIONAL)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

include(model/models.cmake OPTIONAL)
add_subdirectory(fuzz)
