cmake_minimum_required(VERSION 3.21)
project(edgewise VERSION 0.2.0 LANGUAGES C)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 9)
  message(FATAL_ERROR "edgewise needs GCC 9 or later, for __builtin_convertvector, and this is "
                      "${CMAKE_C_COMPILER_VERSION}. Set CC to a newer GCC or to Clang.")
endif()

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(default_isas avx512 avx2 portable)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(default_isas neon portable)
else()
  set(default_isas portable)
endif()
set(EDGEWISE_ISAS "${default_isas}" CACHE STRING "Instruction sets to build kernels for")
set(EDGEWISE_SANITIZE "" CACHE STRING "A list of sanitizers, as for -fsanitize=")
option(EDGEWISE_TESTS "Build the C tests and examples" OFF)
option(EDGEWISE_WERROR "Make warnings errors" OFF)
option(EDGEWISE_EMULATE_ASCEND "For tests: build the Ascend kernels on the emulator" OFF)
option(EDGEWISE_EMULATE_AVX512 "For tests: build the AVX-512 kernels on SIMDe" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Kernels fuse a multiply and an add only where they say so, which keeps every path's bits alike.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
if(EDGEWISE_WERROR)
  add_compile_options(-Werror)
endif()
foreach(sanitizer IN LISTS EDGEWISE_SANITIZE)
  add_compile_options(-fsanitize=${sanitizer} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${sanitizer})
endforeach()

# For everything that sees the library's own headers.
add_library(edgewise_internal INTERFACE)
target_include_directories(edgewise_internal INTERFACE include src)
target_compile_definitions(edgewise_internal INTERFACE _GNU_SOURCE)

file(GLOB core_sources CONFIGURE_DEPENDS src/base/*.c src/graph/*.c src/message/*.c
     src/sample/*.c src/device/*.c src/launch/*.c
     src/call/*.c src/ops/*.c src/spatial/*.c src/plan/*.c src/check/*.c src/backends/*.c
     src/backends/host/*.c src/backends/reference/*.c src/backends/cpu/*.c
     src/backends/ascend/*.c src/backends/gpu/*.c src/backends/gpu/cuda/*.c src/backends/gpu/opencl/*.c)
add_library(edgewise_core OBJECT ${core_sources})
target_link_libraries(edgewise_core PRIVATE edgewise_internal)
target_compile_definitions(edgewise_core PRIVATE EW_VERSION="${PROJECT_VERSION}")
set(objects $<TARGET_OBJECTS:edgewise_core>)
include(cmake/CpuKernels.cmake)
include(cmake/Tables.cmake)
include(cmake/AscendKernels.cmake)
include(cmake/KernelAbi.cmake)

add_library(edgewise SHARED ${objects})
add_library(edgewise_static STATIC ${objects})
set_target_properties(edgewise PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(edgewise_static PROPERTIES OUTPUT_NAME edgewise)
foreach(library edgewise edgewise_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()

if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  file(GLOB binding_sources CONFIGURE_DEPENDS python/binding/*.c)
  # With the whole C API exported, for the operator libraries that it loads.
  python_add_library(_C MODULE USE_SABI 3.10 WITH_SOABI ${binding_sources} ${objects})
  target_link_libraries(_C PRIVATE edgewise_internal Threads::Threads m ${CMAKE_DL_LIBS})
  if(NOT APPLE)
    target_link_options(_C PRIVATE LINKER:-Bsymbolic-functions)
  endif()
  install(DIRECTORY include DESTINATION edgewise)
  install(TARGETS _C DESTINATION edgewise)
endif()
include(cmake/Install.cmake)

if(EDGEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
  if(EDGEWISE_EMULATE_ASCEND)
    add_subdirectory(tests/ascend EXCLUDE_FROM_ALL)
  endif()
  if(NOT EDGEWISE_SANITIZE AND NOT CMAKE_CROSSCOMPILING AND NOT EDGEWISE_EMULATE_AVX512)
    add_subdirectory(tests/cuda)
  endif()
endif()
