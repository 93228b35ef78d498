# shellcheck shell=bash disable=SC2034,SC2207
# `nagle --complete WORD...` knows the commands, flags, profiles and keys. Its first line says what comes next.
_nagle() {
  local cur prev words cword
  _init_completion -n '=:' || return

  if [[ ${words[0]##*/} == nagle-* ]]; then
    local name=${words[0]##*nagle-}
    local cut=$((${#words[0]} - ${#name}))
    local COMP_WORDS=("$name" "${COMP_WORDS[@]:1}") COMP_LINE=${COMP_LINE:cut} COMP_POINT=$((COMP_POINT - cut))
    _command_offset 0
    return
  fi

  local lines
  mapfile -t lines < <("${words[0]}" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
  case ${lines[0]-} in
    files) cur=${cur#--*=} && _filedir ;;
    hosts) _known_hosts_real -a -- "$cur" ;;
    processes) _pids ;;
    programs) COMPREPLY=($(compgen -c -- "${cur#--*=}")) ;;
    command\ *)
      # bash splits words at = and : too, so its count differs from nagle's.
      local wanted offset=0 seen=
      printf -v wanted %s "${words[@]:0:${lines[0]#* }+1}"
      while ((${#seen} < ${#wanted} && offset < COMP_CWORD)); do seen+=${COMP_WORDS[offset++]}; done
      _command_offset "$offset"
      ;;
    words)
      # For the same reason it replaces only what follows the last of them.
      local line kept=${cur%"${cur##*[=:]}"}
      for line in "${lines[@]:1}"; do
        line=${line%%$'\t'*}
        COMPREPLY+=("${line#"$kept"}")
      done
      if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace; fi
      ;;
  esac
}
complete -F _nagle nagle nagle-ssh nagle-rsync nagle-borg
