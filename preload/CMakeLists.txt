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
