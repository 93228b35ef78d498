# Small programs that tests run under the library. Each *.cpp here is one, named after its file.
file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()

# The scriptable host of the library's own tests.
file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
add_executable(host ${host_sources})
target_include_directories(host PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(host PRIVATE Threads::Threads anl)
target_compile_options(host PRIVATE -O1)
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(host PROPERTIES UNITY_BUILD ON)
endif()

# Libraries that tests preload beside libnagle.
foreach(name early allocator forker)
  add_library(${name} MODULE neighbours/${name}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()

# For the static nagle's tests, whose root directory has no loader.
if(NAGLE_STATIC)
  add_executable(static_hold_connection hold_connection.cpp)
  target_link_options(static_hold_connection PRIVATE -static)
  set_target_properties(static_hold_connection PROPERTIES OUTPUT_NAME hold_connection
                                                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/static)
endif()
