add_library(harness STATIC harness.c cases.c ledger.c mixer.c planned.c)
target_include_directories(harness PUBLIC .)
target_link_libraries(harness PUBLIC edgewise_internal edgewise_static m Threads::Threads)

add_executable(test_conformance test_conformance.c)
target_link_libraries(test_conformance PRIVATE harness)
foreach(shard RANGE 3)
  add_test(NAME conformance_${shard} COMMAND test_conformance ${shard} 4)
endforeach()

foreach(name contract declare errors graph memory message plan_file plan_random plan_run sample slices spatial threads walk)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE harness)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()

# These take a back end's name, and the folders for each device run them.
foreach(name device device_plans)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE harness)
endforeach()

# As a user builds it: the public headers and the shared library alone.
add_executable(example_attention ${PROJECT_SOURCE_DIR}/examples/attention.c)
target_link_libraries(example_attention PRIVATE edgewise)
add_executable(example_predict ${PROJECT_SOURCE_DIR}/examples/predict.c)
target_link_libraries(example_predict PRIVATE edgewise)
add_library(example_centre MODULE ${PROJECT_SOURCE_DIR}/examples/centre.c)
target_link_libraries(example_centre PRIVATE edgewise)
add_executable(bench_plans ${PROJECT_SOURCE_DIR}/bench/plans.c)
target_compile_definitions(bench_plans PRIVATE _GNU_SOURCE)
target_link_libraries(bench_plans PRIVATE edgewise)
add_test(NAME example COMMAND example_attention)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION
  "^node 0: sum 4.00, attention 4.00\nnode 1: sum 1.00, attention 1.00\nnode 2: sum 3.00, attention 1.73\n$")
