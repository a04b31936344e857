# Prints zsh's candidates for each argument, a command line. It completes only in a terminal.
cat >$HOME/.zshrc <<'END'
fpath=($SHARE/zsh/site-functions $fpath)
autoload compinit && compinit -D -u
compadd() {
    local -a found
    if [[ ${@[1,(i)(-|--)]} != *-(O|A|D)\ * ]]; then
        builtin compadd -O found "$@"
        print -rn -- " $found" >>$HOME/offered
    fi
    builtin compadd "$@"
}
offer() { zle complete-word; print >>$HOME/offered; BUFFER='' }
zle -N offer && bindkey '^I' offer
END
zmodload zsh/zpty
zpty shell TERM=dumb ZDOTDIR=$HOME zsh -d -i
zpty -w shell "${(pj:\t:)@}"$'\t'exit
zpty -r shell >/dev/null
cat $HOME/offered
