# Tables that the build reads from the source, so that nothing is listed a second time by hand.
set(tables ${PROJECT_BINARY_DIR}/tables)
target_include_directories(edgewise_internal INTERFACE ${PROJECT_BINARY_DIR})
file(GLOB operator_sources CONFIGURE_DEPENDS src/ops/*.c)
file(GLOB gpu_sources CONFIGURE_DEPENDS src/backends/gpu/kernels/*.cl src/backends/gpu/tiling.h)
set(enum_sources include/edgewise/base.h include/edgewise/graph.h include/edgewise/ops.h
    include/edgewise/message.h src/launch/problems.h src/launch/search.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${operator_sources} ${gpu_sources}
             ${enum_sources})

# OPERATOR(name) for each line in src/ops that starts with `const ew_operator ew_name_operator =`.
set(lines "")
foreach(source IN LISTS operator_sources)
  file(READ ${source} text)
  string(REGEX MATCHALL "\nconst ew_operator ew_[a-z0-9_]+_operator =" found "${text}")
  list(TRANSFORM found REPLACE "\nconst ew_operator ew_(.+)_operator =" "OPERATOR(\\1)\n")
  string(APPEND lines ${found})
endforeach()
file(CONFIGURE OUTPUT ${tables}/operators.inc CONTENT "${lines}" @ONLY)

# CONSTANT(name) for each enumerator of those headers. The GPU kernels and Python get them.
set(names "")
foreach(source IN LISTS enum_sources)
  file(READ ${source} text)
  string(REGEX REPLACE "/\\*([^*]|\\*+[^*/])*\\*+/" "" text "${text}")
  string(REGEX MATCHALL "enum [a-z_ ]*{[^}]*}" enums "${text}")
  string(REGEX MATCHALL "EW_[A-Z0-9_]+" found "${enums}")
  list(APPEND names ${found})
endforeach()
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE ".+" "CONSTANT(\\0)\n")
string(CONCAT lines ${names})
file(CONFIGURE OUTPUT ${tables}/constants.inc CONTENT "${lines}" @ONLY)

# The GPU kernels are compiled on the user's machine, so the library carries each file's text.
set(lines "")
foreach(source IN LISTS gpu_sources)
  cmake_path(GET source STEM name)
  file(READ ${source} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND lines "static const char ${name}_cl[] = {${bytes}0};\n")
endforeach()
file(CONFIGURE OUTPUT ${tables}/gpu_texts.inc CONTENT "${lines}" @ONLY)
