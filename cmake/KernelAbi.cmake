# A saved plan's tasks hold tiling structs, which mean something only to the code that wrote them.
# Their version is a hash of that code, so that nobody can forget to change it.
file(GLOB_RECURSE abi_sources CONFIGURE_DEPENDS include/*.h src/*.[ch] src/*.cl src/*.cpp src/*.asc src/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_sources})
set(abi "${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_SIZEOF_VOID_P}")
foreach(source IN LISTS abi_sources)
  file(SHA256 ${source} hash)
  string(APPEND abi ${hash})
endforeach()
string(SHA256 abi "${abi}")
string(SUBSTRING ${abi} 0 16 abi)
set_source_files_properties(src/base/checksum.c PROPERTIES COMPILE_DEFINITIONS EW_KERNEL_ABI="${abi}")
