# The GPU kernels are compiled on the user's machine, so the library carries their text. Each file
# becomes a string, ew_gpu_<name>_text.
file(GLOB gpu_sources CONFIGURE_DEPENDS src/backends/gpu/kernels/*.cl src/backends/gpu/tiling.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gpu_sources})
set(embedded "")
foreach(source IN LISTS gpu_sources)
  cmake_path(GET source STEM name)
  file(READ ${source} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND embedded "const char ew_gpu_${name}_text[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT gpu_kernels.c CONTENT "${embedded}" @ONLY)
target_sources(edgewise_core PRIVATE ${PROJECT_BINARY_DIR}/gpu_kernels.c)
