# All that is installed beside the programs: manual pages, docs, shell completions and the files for systemd.
find_program(AWK NAMES awk gawk mawk REQUIRED)

set(docs ${PROJECT_SOURCE_DIR}/docs)
set(converter ${CMAKE_CURRENT_SOURCE_DIR}/man/markdown-to-man.awk)

# nagle_manual(NAME SECTION SUMMARY MARKDOWN...)
function(nagle_manual name section summary)
  set(folder ${PROJECT_BINARY_DIR}/share/man/man${section})
  set(page ${folder}/${name}.${section})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${AWK} -v name=${name} -v section=${section} -v summary=${summary} -v version=${PROJECT_VERSION}
            -v docs=${CMAKE_INSTALL_DOCDIR} -f ${converter} ${ARGN} > ${page}
    DEPENDS ${converter} ${ARGN}
    VERBATIM)
  add_custom_target(manual_${section} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

# nagle_launcher_links(TARGET FOLDER SUFFIX): FOLDER/nagle-ssh.SUFFIX and its kin, as links to TARGET.
function(nagle_launcher_links target folder suffix)
  foreach(program ssh rsync borg)
    set(link ${CMAKE_CURRENT_BINARY_DIR}/nagle-${program}${suffix})
    file(CREATE_LINK ${target} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${folder})
  endforeach()
endfunction()

nagle_manual(nagle.conf 5 "TCP policies and config files of libnagle" ${docs}/policy.md)
nagle_manual(libnagle 7 "apply a TCP policy to an unmodified program" ${docs}/library.md)
install(DIRECTORY ${docs}/ DESTINATION ${CMAKE_INSTALL_DOCDIR})

# systemd looks in lib, also where libraries go to lib64.
install(FILES systemd/modules-load.conf DESTINATION lib/modules-load.d RENAME libnagle.conf)

if(NAGLE_HARNESS)
  add_subdirectory(static)
  install(FILES systemd/nagle@.service DESTINATION lib/systemd/system)

  set(pages README run check measure tune status attach lab)
  list(TRANSFORM pages REPLACE ".+" "${docs}/commands/\\0.md")
  nagle_manual(nagle 1 "change how a program uses TCP, and measure whether that helped" ${pages})
  nagle_launcher_links(nagle.1 ${CMAKE_INSTALL_MANDIR}/man1 .1)

  # bash and fish load completions from a file that is named after the command.
  set(NAGLE_ZSH_COMPLETIONS ${CMAKE_INSTALL_DATADIR}/zsh/site-functions CACHE STRING "Where zsh's completion goes")
  install(FILES completions/nagle.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME nagle)
  nagle_launcher_links(nagle ${CMAKE_INSTALL_DATADIR}/bash-completion/completions "")
  install(FILES completions/nagle.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
  nagle_launcher_links(nagle.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d .fish)
  install(FILES completions/nagle.zsh DESTINATION ${NAGLE_ZSH_COMPLETIONS} RENAME _nagle)
endif()

# The loader finds a library under /usr/local only through its cache. A package manager refreshes that by itself.
install(CODE [[
  if("$ENV{DESTDIR}" STREQUAL "" AND CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$")
    find_program(ldconfig ldconfig PATHS /usr/sbin /sbin)
    execute_process(COMMAND ${ldconfig} RESULT_VARIABLE failed ERROR_QUIET)
    if(failed)
      message(STATUS "Run ldconfig as root, so that LD_PRELOAD=libnagle.so works by that name")
    endif()
  endif()
]])
