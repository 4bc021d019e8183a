"""`siamfcpp doctor`"""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from siamfcpp_ros.engines.selection import ENGINE_NAMES, ENGINES, why_absent
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.checkup import Finding, check_engine, check_machine
from siamfcpp_ros.files.atomic import write_atomically
from siamfcpp_ros.files.outputs import check_outputs
from siamfcpp_ros.model.tracker_model import load_model

ENGINE_SECONDS = 1800  # enough for a first TensorRT build on a small Jetson


@click.command()
@click.option("--model", "model_name", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--engine", "engine_name", type=click.Choice(ENGINE_NAMES, case_sensitive=False), default="auto")
@click.option("--threads", type=click.IntRange(1, 256), default=1, help="CPU threads for the network.")
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Check every engine, each in its own process, and write all that a bug report needs to FILE.",
)
@click.option("--overwrite", is_flag=True, help="Replace the report's FILE if it exists.")
@click.option("--mavlink", metavar="ENDPOINT", help="Check the autopilot's set-up instead. No parameter is written.")
@click.option("--system-id", type=click.IntRange(1, 255), default=1, help="The aircraft's, for --mavlink.")
@click.option("--signing-key-file", type=click.Path(path_type=Path), help="The link's key, for --mavlink.")
@click.option("--engine-only", is_flag=True, hidden=True, help="Run as one of --report's processes.")
def command(
    model_name: str,
    engine_name: str,
    threads: int,
    report: Path | None,
    overwrite: bool,
    engine_only: bool,
    mavlink: str | None,
    system_id: int,
    signing_key_file: Path | None,
) -> None:
    """Check this machine's engine against the model's reference outputs, time it, and track a short clip.

    It fails if the outputs differ, or if TensorRT is installed beside a driver and does not work.
    """
    if mavlink is not None:
        from siamfcpp_ros.mavlink.bench import check_autopilot

        if report:
            raise click.UsageError("--report is about the engines, so give it without --mavlink")
        _show(check_autopilot(mavlink, system_id, signing_key_file))
    elif report:
        check_outputs([report], [load_model(model_name).folder], overwrite)
        _write_report(report, model_name, list(ENGINES) if engine_name == "auto" else [engine_name], threads)
    else:
        if not engine_only:
            _show(check_machine(model_name))
        if engine_name == "auto":
            # A broken TensorRT is what the user came to find, so it must not be hidden by falling back to the CPU.
            engine_name = next((name for name in ("tensorrt", "tensorrt-rtx") if not why_absent(name)), "auto")
        _show(check_engine(load_model(model_name), engine_name, threads))


def _show(findings: Iterable[Finding], say: Callable[[str], None] = click.echo) -> None:
    for topic, finding in findings:
        say(f"{topic:<10} {finding}")


def _write_report(path: Path, model_name: str, engines: list[str], threads: int) -> None:
    lines, failed = [], []

    def say(text: str) -> None:
        """The file is kept up to date, in case an engine takes the whole machine down."""
        click.echo(text)
        lines.append(text)
        write_atomically(path, "\n".join(lines) + "\n")

    try:
        _show(check_machine(model_name), say)
    except UserError as error:
        say(f"Error: {error}")
        failed.append("the model's files")
    for name in engines:
        say(f"\n== {name}")
        if absence := why_absent(name):
            say(f"not checked: {absence}")
            if len(engines) == 1:  # it was asked for by name
                failed.append(name)
            continue
        output, fault = _in_own_process("--model", model_name, "--engine", name, "--threads", str(threads))
        say(output)
        if fault:
            say(f"FAILED: {fault}")
            failed.append(name)
    click.echo(f"\nwrote {path}")
    if failed:
        raise UserError(f"these checks failed: {', '.join(failed)}")


def _in_own_process(*options: str) -> tuple[str, str | None]:
    """All that the check and its native libraries printed, and how it failed if it did."""
    command = [sys.executable, "-u", "-X", "faulthandler", "-m", "siamfcpp_ros", "doctor", "--engine-only", *options]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            status = subprocess.run(command, stdout=output, stderr=output, timeout=ENGINE_SECONDS).returncode
            fault = f"exit status {status}" if status else None
            if status < 0:
                fault = f"it crashed ({signal.strsignal(-status)})"
        except subprocess.TimeoutExpired:
            fault = f"it did not finish in {ENGINE_SECONDS} s"
        output.seek(0)
        return output.read().strip(), fault
