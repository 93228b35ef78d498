find_package(fmt 8 REQUIRED)
find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(mnl REQUIRED IMPORTED_TARGET libmnl)

# Few systems ship fmt as a static archive.
set(fmt $<IF:$<BOOL:${NAGLE_STATIC}>,fmt::fmt-header-only,fmt::fmt>)

file(RELATIVE_PATH library_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# The lab's emulator carries every packet, so it is built for speed.
file(GLOB lab_sources CONFIGURE_DEPENDS lab/*.cpp)
add_library(nagle_lab OBJECT ${lab_sources})
target_include_directories(nagle_lab PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nagle_lab PRIVATE nagle_core ${fmt} PkgConfig::mnl Threads::Threads)

file(GLOB harness_sources CONFIGURE_DEPENDS */*.cpp)
list(REMOVE_ITEM harness_sources ${lab_sources})
add_library(nagle_harness STATIC ${harness_sources} $<TARGET_OBJECTS:nagle_lab>)
target_include_directories(nagle_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nagle_harness PUBLIC nagle_core ${fmt} nlohmann_json::nlohmann_json PkgConfig::mnl
                                           Threads::Threads)
target_compile_definitions(nagle_harness PUBLIC NAGLE_VERSION="${PROJECT_VERSION}"
                                         PRIVATE NAGLE_LIBRARY_FROM_BIN="${library_from_bin}")

add_executable(nagle main.cpp)
target_link_libraries(nagle PRIVATE nagle_harness CLI11::CLI11)
add_dependencies(nagle libnagle)
install(TARGETS nagle RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

# The rest of the command waits for the kernel and for other programs, so it gains nothing from the slower optimisations.
target_compile_options(nagle_harness PRIVATE $<$<CONFIG:Release>:-Og>)
target_compile_options(nagle PRIVATE $<$<CONFIG:Release>:-Og>)

# Most of a file's compile time goes on library headers, so the files are joined into three units: the lab, the folders
# that write JSON, and the others. -DCMAKE_UNITY_BUILD=OFF compiles each file by itself.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  file(GLOB json_sources commands/*.cpp summary/*.cpp measure/*.cpp tune/*.cpp)
  set_source_files_properties(${harness_sources} PROPERTIES UNITY_GROUP base)
  set_source_files_properties(${json_sources} PROPERTIES UNITY_GROUP commands)
  set_target_properties(nagle_harness PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_target_properties(nagle_lab PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# The launchers are links: `nagle` reads the program to run from the name it was called by.
foreach(program ssh rsync borg)
  set(launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/nagle-${program})
  add_custom_command(TARGET nagle POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink nagle ${launcher})
  install(FILES ${launcher} DESTINATION ${CMAKE_INSTALL_BINDIR})
endforeach()
