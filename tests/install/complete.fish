# Prints fish's candidates for each argument, a command line.
source $SHARE/fish/vendor_completions.d/kvstow.fish
for line in $argv
    echo (complete -C $line | cut -f 1)
end
