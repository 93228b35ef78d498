# The nagle command as one file, static/nagle in the build tree. It is not installed.
find_package(Threads REQUIRED)

# These take the place of what a static program cannot have. The target is always there, so that the linters see them.
add_library(nagle_static_parts OBJECT EXCLUDE_FROM_ALL loader.cpp mnl.cpp)
target_link_libraries(nagle_static_parts PRIVATE nagle_core)

if(NAGLE_STATIC)
  # The archives are named as files, since their targets would bring the shared libmnl along.
  add_executable(nagle_static $<TARGET_OBJECTS:nagle> $<TARGET_OBJECTS:nagle_static_parts>)
  target_link_libraries(nagle_static PRIVATE $<TARGET_FILE:nagle_harness> nagle_core Threads::Threads)
  add_dependencies(nagle_static nagle)
  target_link_options(nagle_static PRIVATE -static -Wl,--gc-sections $<$<CONFIG:Release>:-s>)
  set_target_properties(nagle_static PROPERTIES OUTPUT_NAME nagle RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
endif()
