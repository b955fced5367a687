#!/usr/bin/env bash
# A small tournament among four SmolLM models, each served by llama.cpp on one thread. Run it again to resume.
#
#   benchmarks/duel_local.sh MODELS_DIR RUN [more options for envrig duel run]
#
# MODELS_DIR holds the GGUF files named below, and llama-server is on PATH.
# MODELS names other files, and FIRST_PORT moves the servers.
set -euo pipefail
folder=$1 run=$2 port=${FIRST_PORT:-18301}
shift 2
servers=() players=()
trap 'kill "${servers[@]}"; wait; echo "CPU time of this script, and of its servers and envrig:"; times' EXIT

for file in ${MODELS:-SmolLM2-135M-Instruct-q8_0 SmolLM2-360M-Instruct-q8_0 SmolLM2-1.7B-Instruct-q4_0 SmolLM3-3B-q4_0}; do
  llama-server -m "$folder/$file.gguf" --host 127.0.0.1 --port "$port" -t 1 -tb 1 -np 7 -c 21504 --cache-ram 0 \
    --jinja --chat-template-kwargs '{"enable_thinking": false}' 2>>"$run.$file.log" >&2 &
  servers+=($!)
  until curl -sf --noproxy 127.0.0.1 "http://127.0.0.1:$port/health" >/dev/null; do
    kill -0 $!
    sleep 1
  done
  name=${file%-*}
  players+=("${name%-Instruct}@http://127.0.0.1:$((port++))/v1")
done

envrig duel run "${players[@]}" --solver reference random --pool sound/stock sound/disk sound/tickets --out "$run" \
  --count 1 --rounds 1 --seeds 1 --max-steps 6 --action-format text --concurrency 28 --timeout 3600 \
  --model-option temperature=0.6 --model-option max_tokens=96 --author-option max_tokens=640 "$@"
