#!/bin/sh
# write-man-page.sh PROGRAM VERSION OUTPUT: writes kvstow(1) from the program's own help.
set -eu
program=$1

as_roff() {
    sed -e 's/\\/\\e/g; s/-/\\-/g; s/~/\\(ti/g' -e "s/^[.']/\\\\\\&&/" | awk '
        function end_block() { if (block) print ".fi"; block = 0 }
        /^Usage: / { sub(/^Usage: /, ""); print "\\fB" $0 "\\fR"; next }
        /^$/ { end_block(); gap = 1; next }
        /^Options:$/ { part = "options"; next }
        /^Example:$/ { part = "example"; print ".PP\nExample:"; next }
        part == "example" { sub(/^ +/, ""); print ".IP\n.nf\n" $0 "\n.fi"; next }
        part == "options" && match($0, /^  (\\-h, )?\\-\\-[^ ]+( [A-Z][^ a-z]*)? /) {
            help = substr($0, RLENGTH + 1)
            sub(/^ +/, "", help)
            print ".TP\n\\fB" substr($0, 3, RLENGTH - 3) "\\fR\n" help
            next
        }
        # A paragraph that opens with a label is a table, and keeps its lines.
        gap { print ".PP"; gap = 0; if (/^[A-Z][a-z]*: /) { print ".nf"; block = 1 } }
        { print }'
}

commands=$("$program" --help | sed -n '/^Commands:$/,/^$/s/^  \([a-z][^ ]*\) .*/\1/p')
[ "$commands" ]
{
    cat <<EOF
.TH KVSTOW 1 "" "kvstow $2" "User Commands"
.SH NAME
kvstow \- park the state of LLM conversations, and resume it exactly
.SH SYNOPSIS
.B kvstow
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B kvstow
gives llama\-server a prompt cache that survives restarts, looks after a store's folder,
and measures and diagnoses the machine.
Engines may go on using a folder while any command runs.
.PP
A SIZE is written as 8G, 8gb or 0.5T, in powers of 1024.
An ID is one that
.B kvstow ls
shows, or its first 4 or more digits.
.SH COMMANDS
EOF
    for command in $commands; do
        help=$("$program" "$command" --help)
        echo ".SS $command"
        printf '%s\n' "$help" | as_roff
    done
    cat <<'EOF'
.SH EXIT STATUS
.TP
0
Success.
.TP
1
Bytes failed verification.
.TP
2
A mistake on the command line; nothing was done.
.TP
3
Any other failure.
.SH SEE ALSO
The manual in
.I share/doc/kvstow
has the environment variables, the fields of the JSON output, and the C and Python interfaces.
EOF
} >"$3.part"
mv "$3.part" "$3"
