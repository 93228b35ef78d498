find_package(fmt 8 REQUIRED)
find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)

file(RELATIVE_PATH library_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

file(GLOB harness_sources CONFIGURE_DEPENDS */*.cpp)
add_library(nagle_harness STATIC ${harness_sources})
target_include_directories(nagle_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nagle_harness PUBLIC nagle_core fmt::fmt nlohmann_json::nlohmann_json PkgConfig::mnl
                                           Threads::Threads)
target_compile_definitions(nagle_harness PUBLIC NAGLE_VERSION="${PROJECT_VERSION}"
                                         PRIVATE NAGLE_LIBRARY_FROM_BIN="${library_from_bin}")

add_executable(nagle main.cpp)
target_link_libraries(nagle PRIVATE nagle_harness CLI11::CLI11)
add_dependencies(nagle libnagle)
install(TARGETS nagle RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

# The launchers are links: `nagle` reads the program to run from the name it was called by.
foreach(program ssh rsync borg)
  set(launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/nagle-${program})
  add_custom_command(TARGET nagle POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink nagle ${launcher})
  install(FILES ${launcher} DESTINATION ${CMAKE_INSTALL_BINDIR})
endforeach()
