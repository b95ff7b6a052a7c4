add_library(harness STATIC harness.c cases.c)
target_link_libraries(harness PUBLIC edgewise_internal edgewise_static m Threads::Threads)

foreach(name conformance contract context errors graph memory threads)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE harness)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()

# As a user builds it: the public headers and the shared library alone.
add_executable(example_attention ${PROJECT_SOURCE_DIR}/examples/attention.c)
target_link_libraries(example_attention PRIVATE edgewise)
add_test(NAME example COMMAND example_attention)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION
  "^node 0: sum 4.00, attention 4.00\nnode 1: sum 1.00, attention 1.00\nnode 2: sum 3.00, attention 1.73\n$")
