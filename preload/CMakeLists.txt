file(GLOB library_sources CONFIGURE_DEPENDS */*.cpp)
add_library(libnagle SHARED ${library_sources})
nagle_freestanding(libnagle -O2)
target_link_libraries(libnagle PRIVATE nagle_core)
target_include_directories(libnagle PRIVATE .)

# The hooks define each of libc's spellings under its own name, so its headers must neither rename nor wrap them. They
# also take null pointers that those headers promise never to see, and leave the verdict to the kernel.
target_compile_options(libnagle PRIVATE -Wp,-U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS
                                        -fno-delete-null-pointer-checks -Wno-ignored-attributes)

# As one unit, it compiles five times faster and inlines across files.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(libnagle PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# The C driver links it, so that anything from the C++ runtime is an error, not a dependency.
set_target_properties(libnagle PROPERTIES OUTPUT_NAME nagle LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(libnagle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                     LINKER:--gc-sections,--as-needed,-Bsymbolic-functions,-z,now,-z,nodelete
                                     LINKER:-z,noseparate-code) # two mappings, not four
if(NOT NAGLE_SANITIZE)
  set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
  set_target_properties(libnagle PROPERTIES LINKER_LANGUAGE C)
  target_link_options(libnagle PRIVATE LINKER:-z,defs -nostartfiles) # whose _fini costs a page fault
endif()
install(TARGETS libnagle LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

# musl's loader ends a program whose preload it cannot link. So `nagle` preloads this empty object, which names the
# library as its auxiliary filter: glibc's loader then loads the library in its place, and musl's ignores the entry.
# The option is in a file because CMake's generators do not keep a $ intact.
file(CONFIGURE OUTPUT filter.c CONTENT "typedef int nothing;\n")
file(CONFIGURE OUTPUT filter.options CONTENT "--auxiliary=$ORIGIN/../libnagle.so\n" @ONLY)
add_library(nagle_filter MODULE ${CMAKE_CURRENT_BINARY_DIR}/filter.c)
set_target_properties(nagle_filter PROPERTIES OUTPUT_NAME nagle
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nagle-filter)
target_compile_options(nagle_filter PRIVATE -fno-sanitize=all)
# The library looks real functions up in the objects after it, which it can do only through a GNU hash table.
target_link_options(nagle_filter PRIVATE -nostdlib -fno-sanitize=all LINKER:@${CMAKE_CURRENT_BINARY_DIR}/filter.options
                                         LINKER:--hash-style=gnu,-z,noseparate-code,-z,norelro)
add_dependencies(libnagle nagle_filter)
install(TARGETS nagle_filter LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/nagle-filter)
