#!/usr/bin/env bash
# Runs one part of the suite `gpu` from its bundle, in under eight minutes, and 25 for all four.
#   KERAS_BACKEND=jax bash run.sh tests|default|budget|published RESULTS [--rehearse]
set -euo pipefail
case ${1:-} in
  tests) steps=(step=devices step=tests) limit=310 ;;
  default) steps=(step=train step=default) limit=360 ;;
  budget) steps=(step=budget step=training-on) limit=440 ;;
  published) steps=(step=published) limit=370 ;;
  *) sed -n '3s/^# *//p' "$0" >&2; exit 2 ;;
esac
bundle=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${2:?Name a folder for the records.}"
results=$(cd "$2" && pwd)
work=${TMPDIR:-/tmp}/keras-pcs-gpu-$(cksum <"$bundle/project.tar.gz" | cut -d' ' -f1)

if [[ ! -e $work/unpacked ]]; then
  mkdir -p "$work"
  tar -xf "$bundle/project.tar.gz" -C "$work"
  tar -xf "$bundle/cifar10.tar.gz" -C "$work"
  python3 -m pip install --quiet --no-index --no-deps --upgrade --target "$work/site" "$bundle"/wheels/*
  touch "$work/unpacked"
fi
cd "$work"
export KERAS_BACKEND=${KERAS_BACKEND:-jax} CIFAR10_DIR=$work/cifar10 PYTHONPATH=$work/site
export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
timeout --kill-after=5 $((limit - SECONDS)) \
  python3 -m benchmarks gpu --results "$results" "${@:3}" --only "${steps[@]}"
