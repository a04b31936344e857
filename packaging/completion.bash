# Bash completion for kvstow. It reads the program's help, and so knows every command and option.
_kvstow() {
    local program=${1/#\~/$HOME} word=$2 before=$3 command=${COMP_WORDS[1]} words help at
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        words=$("$program" --help 2>/dev/null | sed -n '/^Commands:$/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p')
        mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
        return
    fi
    for ((at = 2; at < COMP_CWORD; at++)); do
        [[ ${COMP_WORDS[at]} == -- ]] || continue
        if [[ $command == serve ]] && declare -F _command_offset >/dev/null; then
            _command_offset $((at + 1))
        else
            compopt -o default 2>/dev/null
        fi
        return 0
    done

    # Bash splits --name=value into three words.
    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("$program" help "$command" 2>/dev/null)
    case $(awk -v option="$before" '/^  --/ && $1 == option && $2 ~ /^[A-Z]/ { print $2 }' <<<"$help") in
    DIR) compopt -o dirnames 2>/dev/null ;;
    FILE) compopt -o default 2>/dev/null ;;
    '')
        if [[ $word != -* && ${help%%$'\n'*} == *FILE* ]]; then
            compopt -o default 2>/dev/null
        else
            words=$(sed -n '/^Options:$/,/^$/s/^  \(-h, \)\{0,1\}\(--[^ ]*\).*/\2/p' <<<"$help")
            mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
        fi
        ;;
    esac
    return 0
}
complete -F _kvstow kvstow
