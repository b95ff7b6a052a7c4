# The C library, for find_package(edgewise) and pkg-config. A wheel leaves it out.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(component COMPONENT library)
if(SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/edgewise)

install(TARGETS edgewise edgewise_static EXPORT edgewise LIBRARY ${component} ARCHIVE ${component})
install(DIRECTORY include/edgewise TYPE INCLUDE ${component})
install(EXPORT edgewise NAMESPACE edgewise:: FILE edgewise-targets.cmake DESTINATION ${package_folder} ${component})

file(CONFIGURE OUTPUT edgewise-config.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/edgewise-targets.cmake)
]])
write_basic_package_version_file(edgewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/edgewise-config.cmake ${PROJECT_BINARY_DIR}/edgewise-config-version.cmake
        DESTINATION ${package_folder} ${component})

# Relative to the file itself, so that it holds for any prefix.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT edgewise.pc @ONLY CONTENT [[
Name: edgewise
Description: Graph neural network operators
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@to_headers@
Libs: -L${pcfiledir}/.. -ledgewise
Libs.private: -lm -ldl -pthread
]])
install(FILES ${PROJECT_BINARY_DIR}/edgewise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${component})
