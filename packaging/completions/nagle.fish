# `nagle --complete WORD...` knows the commands, flags, profiles and keys. Its first line says what comes next.
function __nagle_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines ($words[1] --complete $words[2..] "$current" 2>/dev/null)
    switch "$lines[1]"
        case files
            __fish_complete_path "$current"
        case hosts
            __fish_print_hostnames
        case processes
            __fish_complete_pids
        case programs
            __fish_complete_command
        case 'command *'
            set -e words[1..(math (string split ' ' $lines[1])[2] + 1)]
            complete -C (string join ' ' -- (string escape -- $words) "$current")
        case words
            string join \n -- $lines[2..]
    end
end

complete -c nagle -e
complete -c nagle -f -a '(__nagle_complete)'
for program in ssh rsync borg
    complete -c nagle-$program --wraps $program
end
