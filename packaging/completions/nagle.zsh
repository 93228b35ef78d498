#compdef nagle nagle-ssh nagle-rsync nagle-borg
# `nagle --complete WORD...` knows the commands, flags, profiles and keys. Its first line says what comes next.

if [[ $service == nagle-* ]]; then
  words[1]=${service#nagle-}
  _normal
  return
fi

local -a lines entries
lines=(${(f)"$($words[1] --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
case $lines[1] in
  files) compset -P '--*='; _files ;;
  hosts) _hosts ;;
  processes) _pids ;;
  programs) compset -P '--*='; _command_names -e ;;
  command\ *)
    local -i skipped=$(( ${lines[1]#* } + 1 ))
    shift $skipped words
    (( CURRENT -= skipped ))
    _normal
    ;;
  words)
    # List only the item that is being typed, not those before it.
    compset -P '*[,=]'
    entries=(${${${lines[2,-1]#$IPREFIX}//:/\\:}/$'\t'/:})
    local -a whole=(${${entries:#[^:]#=:*}%:}) keys=(${(M)entries:#[^:]#=:*})
    _describe word whole -- keys -S ''
    ;;
esac
