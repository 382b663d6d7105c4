"""Labels the venues every night, and publishes the run if it passes the quality gate.

Link this file into Airflow's DAG directory. The settings and HAVANA_KEY are variables in the workers' environment
(docs/schedules.md), so Airflow neither stores nor renders them.
"""

import subprocess
from pathlib import Path

from airflow.sdk import DAG, BaseOperator, Context, chain

try:
    from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
except ImportError:  # Airflow 3.0 and 3.1
    from airflow.exceptions import AirflowFailException, AirflowSkipException

STEP_SCRIPT = Path(__file__).resolve().parents[1] / "step.sh"
NON_RETRYABLE_EXIT_CODES = {2: "invalid input or settings", 3: "the quality gate refused the run"}


class StepOperator(BaseOperator):
    """Runs the step of step.sh that `task_id` names, and returns its standard output.

    BashOperator would merge standard error into the result, and retry every failure.
    """

    process: subprocess.Popen[str] | None = None

    def execute(self, context: Context) -> str | None:
        is_plan = self.task_id == "plan"
        command = [STEP_SCRIPT, self.task_id, *([] if is_plan else [context["ti"].xcom_pull(task_ids="plan")])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as self.process:
            for line in self.process.stderr:
                self.log.info("%s", line.rstrip())
            result = self.process.stdout.read().strip()
        if exit_code := self.process.returncode:
            if not is_plan and exit_code != 3:  # a killed step cannot report itself
                subprocess.run([STEP_SCRIPT, "fail", command[-1], self.task_id, str(exit_code)])
            if exit_code in NON_RETRYABLE_EXIT_CODES:
                raise AirflowFailException(f"exit code {exit_code}: {NON_RETRYABLE_EXIT_CODES[exit_code]}")
            raise subprocess.CalledProcessError(exit_code, command)
        if is_plan and not result:
            raise AirflowSkipException("The input and the settings are those of the published run.")
        return result or None

    def on_kill(self) -> None:
        if self.process:
            self.process.terminate()  # the trainer saves a checkpoint first


with DAG("havana", schedule="0 3 * * *", catchup=False, max_active_runs=1, doc_md=__doc__):
    chain(*(StepOperator(task_id=name, retries=2) for name in ("plan", "build", "train", "predict", "publish")))
