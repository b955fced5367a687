# Process 1 of a workspace. It runs one script at a time, and the workspace ends when its input does.
# A request is the line "MARK SCRIPT_BYTES INPUT_BYTES" and those bytes; a blank line interrupts the running script.
# The answer is the script's output, then MARK and the exit code on one line.
[ $$ = 1 ] || exit 70 # only as the first process of its own namespace may it signal all the others
ulimit -c 0 # here, since Podman's --ulimit would discard the user's default_ulimits
exec 3<&0 2>/dev/null
while read -r mark script_bytes input_bytes; do
    [ -n "$mark" ] || continue
    LC_ALL=C read -r -N "$script_bytes" script
    if [ "$input_bytes" -gt 0 ]; then
        head -c "$input_bytes" | { bash --norc -c "$script" 2>&1; code=$?; cat >/dev/null; exit $code; }
        code=$?
    else
        # Through a pipe, since an argument holds only 128 kB.
        (printf %s "$script" | bash --norc -c 'eval "$(cat)"' 2>&1) 3<&- &
        job=$!
        { read -r _ <&3; kill -9 $job; } >/dev/null &
        wait $job
        code=$?
    fi
    kill -9 -1
    wait
    while kill -9 -1; do sleep 0.01; done # wait knows no orphans, and a dying one may still write
    printf '%s %s\n' "$mark" "$code"
done
