#compdef kvstow
# Zsh completion for kvstow. It reads the program's help, and so knows every command and option.
local program=${~words[1]} line text action
local -a entries match mbegin mend

if ((CURRENT == 2)); then
    entries=(${(f)"$($program --help 2>/dev/null |
        sed -n '/^Commands:$/,/^$/s/^  \([a-z][^ ]*\)  */\1:/p')"})
    _describe command entries
    return
fi

local dashes=${words[(i)--]}
if [[ $words[2] == serve ]] && ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi

for line in ${(f)"$($program help $words[2] 2>/dev/null)"}; do
    [[ $line == Usage:*FILE* ]] && entries+=('*:file:_files')
    [[ $line == (#b)'  '(-h, |)(--[^ ]##)(' '[A-Z][^ a-z]#|)' '##([^ ]*) ]] || continue
    text=${match[4]//(#m)[][:\\]/\\$MATCH}
    case $match[3] in
    '') entries+=("${match[2]}[$text]") && continue ;;
    ' DIR') action='_files -/' ;;
    ' FILE') action=_files ;;
    *) action=' ' ;;
    esac
    entries+=("${match[2]}=[$text]:${${match[3]# }//:/\\:}:$action")
done
shift words
((CURRENT--))
_arguments -S $entries
