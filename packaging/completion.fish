# Fish completion for kvstow. It reads the program's help, and so knows every command and option.
complete -c kvstow -f

for entry in (kvstow --help 2>/dev/null | string replace -rf '^  ([a-z]\S*) +' '$1\t')
    set -l parts (string split \t -- $entry)
    complete -c kvstow -n __fish_use_subcommand -a $parts[1] -d $parts[2]
    set -l when "not contains -- -- (commandline -opc); and __fish_seen_subcommand_from $parts[1]"
    set -l help (kvstow help $parts[1] 2>/dev/null)
    string match -q '*FILE*' -- $help[1]; and complete -c kvstow -n $when -F

    for option in (string replace -rf '^  (?:-h, )?--(\S+)((?: [A-Z][^ a-z]*)?) +' '$1\t$2\t' -- $help)
        set -l fields (string split \t -- $option)
        set -l value
        switch $fields[2]
            case ' DIR'
                set value -x -a '(__fish_complete_directories)'
            case ' FILE'
                set value -r -F
            case ' *'
                set value -x
        end
        complete -c kvstow -n $when -l $fields[1] -d $fields[3] $value
    end
end

complete -c kvstow -n 'contains -- -- (commandline -opc)' -F
