# The Ascend back end on the emulator. Nothing here is installed.
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET default)
get_directory_property(options COMPILE_OPTIONS)
list(TRANSFORM options REPLACE "^-W(shadow|.*-prototypes)$" "$<$<COMPILE_LANGUAGE:C>:\\0>")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

add_library(ascendcl SHARED acl/acl.cpp emulator/src/copy.cpp emulator/src/core.cpp
            emulator/src/memory.cpp emulator/src/vector.cpp)
target_include_directories(ascendcl PUBLIC acl acl/include emulator/device)
target_link_libraries(ascendcl PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(ascendcl PRIVATE -fno-semantic-interposition -fno-strict-aliasing)
set_source_files_properties(acl/acl.cpp PROPERTIES COMPILE_OPTIONS -O1)

# The shipped source, with the one piece of syntax that is not C++ turned into a call.
file(READ ${ascend_entries} text)
string(REGEX REPLACE "([a-z_#]+)<<<([^>]*)>>>" "emulator::Launcher(\\1, \\2)" text "${text}")
file(CONFIGURE OUTPUT entries.cpp CONTENT "@text@" @ONLY)
add_library(emulated_kernels MODULE ${CMAKE_CURRENT_BINARY_DIR}/entries.cpp)
target_link_libraries(emulated_kernels PRIVATE edgewise_internal ascendcl)
target_compile_options(emulated_kernels PRIVATE -O1)
target_compile_definitions(emulated_kernels PRIVATE ${ascend_abi})

add_library(emulated_mix MODULE mix.cpp)
target_link_libraries(emulated_mix PRIVATE edgewise_internal ascendcl)

add_library(wrong_kernels MODULE wrong_kernels.c)
target_link_libraries(wrong_kernels PRIVATE edgewise_internal ${CMAKE_DL_LIBS})
target_compile_definitions(wrong_kernels PRIVATE ${ascend_abi} RIGHT_KERNELS="$<TARGET_FILE:emulated_kernels>")

add_executable(ascend_rules test_rules.cpp)
target_link_libraries(ascend_rules PRIVATE ascendcl)
target_compile_options(ascend_rules PRIVATE -O0)
add_executable(ascend_tiling test_tiling.cpp ${PROJECT_SOURCE_DIR}/src/backends/ascend/tiling.c)
target_link_libraries(ascend_tiling PRIVATE edgewise_internal)
foreach(name branches host training)
  add_executable(ascend_${name} test_${name}.c calls.c)
  target_include_directories(ascend_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/c)
  target_link_libraries(ascend_${name} PRIVATE harness ascendcl)
endforeach()
add_custom_target(ascend_tests DEPENDS emulated_kernels emulated_mix wrong_kernels test_device
                  test_device_plans ascend_rules ascend_tiling ascend_branches ascend_host ascend_training)

function(ascend_test name kernels)
  add_test(NAME ascend_${name} COMMAND ${ARGN})
  # No folder can be made there, so no readback of a check outlives its test.
  set(environment EDGEWISE_CACHE=/dev/null EDGEWISE_ACL=$<TARGET_FILE:ascendcl>
      EDGEWISE_ASCEND_KERNELS=$<TARGET_FILE:${kernels}>)
  set_tests_properties(ascend_${name} PROPERTIES ENVIRONMENT "${environment}")
endfunction()

foreach(name branches tiling host training rules)
  ascend_test(${name} emulated_kernels ascend_${name})
endforeach()
ascend_test(first_use wrong_kernels ascend_host wrong)
ascend_test(no_kernels ascendcl ascend_host missing)
ascend_test(check emulated_kernels ascend_host check)
ascend_test(plans_48_cores emulated_kernels test_device_plans ascend:0 300
            $<TARGET_FILE:emulated_mix>)
ascend_test(plans_40_cores emulated_kernels test_device_plans ascend:1 300
            $<TARGET_FILE:emulated_mix>)
ascend_test(48_cores emulated_kernels test_device ascend:0)
ascend_test(40_cores emulated_kernels test_device ascend:1)
ascend_test(small_buffer emulated_kernels test_device ascend:2 0 3)
