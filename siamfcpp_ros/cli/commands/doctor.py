import signal
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from siamfcpp_ros.cli.options import ENGINE_OPTIONS, FILE, TrackerOptions, gathered, model_option
from siamfcpp_ros.engines.selection import ENGINES, why_absent
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.checkup import Finding, check_engine, check_machine
from siamfcpp_ros.files.atomic import write_atomically
from siamfcpp_ros.files.outputs import check_outputs
from siamfcpp_ros.model.tracker_model import load_model

ENGINE_SECONDS = 1800  # enough for a first TensorRT build on a small Jetson


@click.command()
@gathered("chosen", TrackerOptions, model_option, *ENGINE_OPTIONS)
@click.option("--report", type=FILE, help="Check every engine, and write all that a bug report needs to FILE.")
@click.option("--overwrite", is_flag=True, help="Replace the report's FILE if it exists.")
@click.option("--mavlink", metavar="ENDPOINT", help="Check the autopilot's set-up instead. No parameter is written.")
@click.option("--system-id", type=click.IntRange(1, 255), default=1, help="The aircraft's, for --mavlink.")
@click.option("--signing-key-file", type=click.Path(path_type=Path), help="The link's key, for --mavlink.")
@click.option("--engine-only", is_flag=True, hidden=True, help="Run as one of --report's processes.")
def command(
    chosen: TrackerOptions,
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
        check_outputs([report], [load_model(chosen.model).folder], overwrite)
        _write_report(report, chosen)
    else:
        if not engine_only:
            _show(check_machine(chosen.model))
        # A broken TensorRT is what the user came to find, so it must not be hidden by falling back to the CPU.
        installed = (name for name in ("tensorrt", "tensorrt-rtx") if chosen.engine == "auto" and not why_absent(name))
        _show(check_engine(load_model(chosen.model), next(installed, chosen.engine), chosen.threads))


def _show(findings: Iterable[Finding], say: Callable[[str], None] = click.echo) -> None:
    for topic, finding in findings:
        say(f"{topic:<10} {finding}")


def _write_report(path: Path, chosen: TrackerOptions) -> None:
    lines, failed = [], []

    def say(text: str) -> None:
        """The file is kept up to date, in case an engine takes the whole machine down."""
        click.echo(text)
        lines.append(text)
        write_atomically(path, "\n".join(lines) + "\n")

    try:
        _show(check_machine(chosen.model), say)
    except UserError as error:
        say(f"Error: {error}")
        failed.append("the model's files")
    for name in ENGINES if chosen.engine == "auto" else [chosen.engine]:
        say(f"\n== {name}")
        if absence := why_absent(name):
            say(f"not checked: {absence}")
            if name == chosen.engine:
                failed.append(name)
            continue
        output, fault = _in_own_process("--model", chosen.model, "--engine", name, "--threads", str(chosen.threads))
        say(output)
        if fault:
            say(f"FAILED: {fault}")
            failed.append(name)
    click.echo(f"\nwrote {path}")
    if failed:
        raise UserError(f"these checks failed: {', '.join(failed)}")


def _in_own_process(*options: str) -> tuple[str, str]:
    """All that the check and its native libraries printed, and how it failed if it did."""
    command = [sys.executable, "-u", "-X", "faulthandler", "-m", "siamfcpp_ros", "doctor", "--engine-only", *options]
    try:
        ended = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=ENGINE_SECONDS)
        output, status = ended.stdout, ended.returncode
        fault = f"it crashed ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}" if status else ""
    except subprocess.TimeoutExpired as error:
        output, fault = error.stdout or b"", f"it did not finish in {ENGINE_SECONDS} s"
    return output.decode(errors="replace").strip(), fault
