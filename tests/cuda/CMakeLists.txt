# The GPU back end with no GPU. All of these have the label "gpu".
add_library(fake_cuda SHARED driver.c libraries.c queues.c warp.c)
file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp prelude)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.hpp)
string(SUBSTRING ${prelude} 0 8 prelude)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/kernels-${prelude})
file(MAKE_DIRECTORY ${folder})
target_compile_definitions(fake_cuda PRIVATE _GNU_SOURCE FAKE_FOLDER="${folder}"
                           FAKE_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp")
target_compile_options(fake_cuda PRIVATE -U_FORTIFY_SOURCE) # which forbids jumping between stacks
target_link_libraries(fake_cuda PRIVATE ${CMAKE_DL_LIBS})

set(examples ${PROJECT_SOURCE_DIR}/examples)
add_executable(test_cuda_host test_host.c ${examples}/device.c ${examples}/twice.c)
set_source_files_properties(${examples}/device.c PROPERTIES
                            COMPILE_OPTIONS "-Dmain=example_device;-Wno-missing-prototypes")
target_link_libraries(test_cuda_host PRIVATE harness fake_cuda)
add_executable(test_nvrtc test_nvrtc.c)
target_link_libraries(test_nvrtc PRIVATE harness)

# gpu_test(name NEEDS program ENVIRONMENT a=b ... COMMAND ...), with caches of its own in the build
# folder. Outside CI, one whose program or device is missing is skipped.
function(gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" NEEDS "ENVIRONMENT;COMMAND")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set(caches EDGEWISE_CACHE=${folder}/cache/${name} POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl)
  set_tests_properties(${name} PROPERTIES LABELS gpu ENVIRONMENT "${caches};${test_ENVIRONMENT}")
  if(NOT DEFINED ENV{CI})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
    if(test_NEEDS)
      find_program(has_${test_NEEDS} ${test_NEEDS})
    endif()
    if(test_NEEDS AND NOT has_${test_NEEDS})
      set_tests_properties(${name} PROPERTIES DISABLED TRUE)
    endif()
  endif()
endfunction()

set(fake $<TARGET_FILE:fake_cuda>)
set(fake NEEDS c++ ENVIRONMENT EDGEWISE_CUDA=${fake}
    EDGEWISE_NVRTC=${fake} EDGEWISE_CUBLAS=${fake})
foreach(scene streams waits capture cache first_use custom examples)
  gpu_test(cuda_${scene} ${fake} COMMAND test_cuda_host ${scene})
endforeach()
set_tests_properties(cuda_examples PROPERTIES PASS_REGULAR_EXPRESSION "^sums on cuda:0: 4 1 3\n$")
gpu_test(cuda_failures ${fake} "FAKE_CUDA_CARDS=61 60" COMMAND test_cuda_host failures)
gpu_test(cuda_refusals ${fake} "FAKE_CUDA_CARDS=52 61 120" FAKE_NVRTC=13 COMMAND test_cuda_host refusals)
gpu_test(cuda_conformance ${fake} COMMAND test_device cuda:1 0 23 slow)
gpu_test(cuda_programs ${fake} COMMAND test_device cuda:1 0 2 programs)
gpu_test(cuda_spatial ${fake} COMMAND test_spatial cuda:1)
gpu_test(cuda_plans ${fake} COMMAND test_device_plans cuda:1 300)

# EDGEWISE_NVRTC must name a libnvrtc.so.12, if the system's is another.
foreach(architecture sm_60 sm_61 sm_75 sm_90 sm_120)
  gpu_test(nvrtc_${architecture} COMMAND test_nvrtc ${architecture})
endforeach()

gpu_test(pocl_conformance ENVIRONMENT POCL_MAX_PTHREAD_COUNT=1 COMMAND test_device opencl 0 1 slow)
gpu_test(pocl_lean ENVIRONMENT POCL_MAX_PTHREAD_COUNT=1 COMMAND test_device opencl 0 5 lean)
set_tests_properties(pocl_conformance PROPERTIES COST 1000)
set_tests_properties(pocl_lean PROPERTIES DEPENDS pocl_conformance) # whose compiled kernels it finds
gpu_test(pocl_programs ENVIRONMENT POCL_MAX_PTHREAD_COUNT=1 COMMAND test_device opencl 0 1 programs)
gpu_test(pocl_spatial ENVIRONMENT POCL_MAX_PTHREAD_COUNT=1 COMMAND test_spatial opencl)
gpu_test(pocl_plans COMMAND test_device_plans opencl 300)
gpu_test(oclgrind NEEDS oclgrind ENVIRONMENT OCLGRIND_NUM_THREADS=1
         COMMAND oclgrind --data-races --uniform-writes --check-api $<TARGET_FILE:test_device> opencl 0 1 brief)
gpu_test(oclgrind_programs NEEDS oclgrind ENVIRONMENT OCLGRIND_NUM_THREADS=1
         COMMAND oclgrind --data-races --uniform-writes --check-api $<TARGET_FILE:test_device> opencl 0 3 brief-programs)
gpu_test(oclgrind_spatial NEEDS oclgrind ENVIRONMENT OCLGRIND_NUM_THREADS=1
         COMMAND oclgrind --data-races --uniform-writes --check-api $<TARGET_FILE:test_spatial> opencl brief)
set_tests_properties(oclgrind oclgrind_programs oclgrind_spatial PROPERTIES FAIL_REGULAR_EXPRESSION "Kernel:|OpenCL runtime error|FATAL")
