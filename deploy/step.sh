#!/usr/bin/env bash
# Runs one step of a scheduled run, or all steps. Every scheduler calls it; docs/schedules.md lists the variables.
# Standard output holds only the run directory (plan) or the summary (publish).
# It must run on macOS's bash 3.2, which lacks mapfile, and whose `set -u` rejects an empty array.
set -eo pipefail

exit_with_error() {
  echo "error: $1 See docs/schedules.md." >&2
  exit 2
}

step=$1 run=$2
[[ $HAVANA_INPUT && $HAVANA_ROOT ]] || exit_with_error "set HAVANA_INPUT and HAVANA_ROOT."
[[ $step =~ ^(all|plan)$ || $step =~ ^(build|train|predict|publish|fail)$ && $run ]] ||
  exit_with_error "usage: step.sh all | plan | build|train|predict|publish RUN | fail RUN STEP EXIT_CODE."

script=$(realpath "$0")
checkout=${script%/deploy/*}
venv=${HAVANA_VENV:-$checkout/.venv}
[[ $step != train && $step != predict ]] || venv=${HAVANA_READER_VENV:-$venv} # Petastorm has its own environment
PATH=$venv/bin:$PATH

inputs=()
while IFS= read -r line; do # one per line, as a path may contain spaces
  [[ -z $line ]] || inputs+=("$line")
done <<<"$HAVANA_INPUT"
read -r -d '' -a spark_flags <<<"$HAVANA_SPARK_FLAGS" || true
config=(${HAVANA_CONFIG:+--config "$HAVANA_CONFIG"})
states=(${HAVANA_STATES:+--states "$HAVANA_STATES"})
device=(${HAVANA_DEVICE:+--device "$HAVANA_DEVICE"})

# torchrun reads its own flags from PET_ variables, such as PET_NPROC_PER_NODE.
if [[ $JOB_COMPLETION_INDEX && $PET_RDZV_ENDPOINT ]]; then
  # In a Kubernetes Indexed Job, pod 0 hosts the rendezvous. torchrun would infer that from a single DNS lookup.
  export PET_RDZV_CONF=is_host=$((JOB_COMPLETION_INDEX == 0))${PET_RDZV_CONF:+,$PET_RDZV_CONF}
fi

case $step in
plan)
  exec havana plan "${inputs[@]}" --root "$HAVANA_ROOT" "${config[@]}" "${states[@]}" ${HAVANA_SINCE:+--since "$HAVANA_SINCE"} \
    ${HAVANA_RUN_DATE:+--run-date "$HAVANA_RUN_DATE"} ${HAVANA_RETRAIN_DAYS:+--retrain-days "$HAVANA_RETRAIN_DAYS"}
  ;;
build)
  exec spark-submit "${spark_flags[@]}" "$checkout/spark_jobs/build_views.py" \
    --input "${inputs[@]}" --output "$run/views" "${config[@]}" "${states[@]}" >&2
  ;;
train) exec torchrun -m havana.train --views "$run/views" --output "$run/model" "${config[@]}" "${device[@]}" >&2 ;;
predict)
  exec torchrun --no-python havana predict \
    --views "$run/views" --checkpoint "$run/model" --output "$run" "${config[@]}" "${device[@]}" >&2
  ;;
publish) exec havana publish "$run" ${HAVANA_KEEP:+--keep "$HAVANA_KEEP"} ;;
fail) exec havana fail "$run" --step "$3" --reason "the process ended with exit code $4. See its log." >&2 ;;
all)
  # Bash defers the trap until the step ends, so the trainer can save a checkpoint after SIGTERM to the process group.
  trap 'is_terminated=1' TERM
  is_terminated='' exit_code=0
  run=$("$script" plan)
  [[ $run ]] || exit 0
  for step in build train predict publish; do
    [[ $is_terminated ]] || "$script" "$step" "$run" || exit_code=$?
    [[ -z $is_terminated ]] || exit_code=143
    if ((exit_code)); then
      ((exit_code == 3)) || "$script" fail "$run" "$step" "$exit_code" || true # a killed step cannot report itself
      exit "$exit_code"
    fi
  done
  ;;
esac
