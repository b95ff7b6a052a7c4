# The Ascend host is always built. Its kernels are a library of their own, found at run time.
option(EDGEWISE_ASCEND "Build the Ascend kernels, with the compiler of an installed CANN" OFF)

set(ascend_entries ${PROJECT_SOURCE_DIR}/src/backends/ascend/kernels/entries.asc)
file(GLOB ascend_sources CONFIGURE_DEPENDS src/backends/ascend/kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ascend_sources})
set(ascend_abi "")
foreach(source IN LISTS ascend_sources)
  file(SHA256 ${source} hash)
  string(SHA256 ascend_abi "${ascend_abi}${hash}")
endforeach()
string(SUBSTRING ${ascend_abi} 0 7 ascend_abi)
set(ascend_abi EW_ASCEND_ABI=0x${ascend_abi})
set_source_files_properties(src/backends/ascend/driver.c PROPERTIES COMPILE_DEFINITIONS ${ascend_abi})

if(NOT EDGEWISE_ASCEND)
  return()
endif()
find_program(EDGEWISE_BISHENG bisheng HINTS ENV ASCEND_HOME_PATH
             PATH_SUFFIXES bin ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux/ccec_compiler/bin)
if(NOT EDGEWISE_BISHENG)
  message(FATAL_ERROR "EDGEWISE_ASCEND needs CANN's compiler, bisheng: source CANN's set_env.sh, "
                      "or give its path as -DEDGEWISE_BISHENG=")
endif()
set(ascend_library ${CMAKE_CURRENT_BINARY_DIR}/libedgewise_ascend.so)
add_custom_command(
  OUTPUT ${ascend_library}
  COMMAND ${EDGEWISE_BISHENG} -shared ${ascend_entries} -o ${ascend_library} -fPIC -O2
          --npu-arch=dav-2201 -D${ascend_abi} -I${PROJECT_SOURCE_DIR}/src
          -I${PROJECT_SOURCE_DIR}/include
  DEPENDS ${ascend_sources} src/launch/dropout.h include/edgewise/ops.h include/edgewise/base.h
  VERBATIM)
add_custom_target(edgewise_ascend ALL DEPENDS ${ascend_library})
# A wheel's build asks only for the extension module.
add_dependencies(edgewise_core edgewise_ascend)
if(SKBUILD)
  install(PROGRAMS ${ascend_library} DESTINATION edgewise)
else()
  include(GNUInstallDirs)
  install(PROGRAMS ${ascend_library} TYPE LIB)
endif()
