# What `cmake --install` puts in a prefix: the command line, the library, its headers, and a package for find_package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(burnish_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS burnish_cli)
install(TARGETS burnish EXPORT burnish)
install(DIRECTORY include/burnish DESTINATION include)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/burnish)
install(EXPORT burnish NAMESPACE burnish:: FILE burnishConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(burnishConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/burnishConfigVersion.cmake DESTINATION ${package_folder})
