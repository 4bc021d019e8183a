"""`siamfcpp doctor`"""

import platform
import time

import click

from siamfcpp_ros.engines.selection import ENGINE_NAMES

WARM_UP_RUNS = 3
MOST_RUNS = 500
MOST_SECONDS = 2


@click.command()
@click.option("--model", "model_name", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--engine", "engine_name", type=click.Choice(ENGINE_NAMES, case_sensitive=False), default="auto")
@click.option("--threads", type=click.IntRange(1, 256), default=1, help="CPU threads for the network.")
def command(model_name: str, engine_name: str, threads: int) -> None:
    """Check this machine's engine against the model's reference outputs, and time it.

    It fails if the outputs differ, or if TensorRT is installed beside a driver and does not work.
    """
    from importlib.metadata import distributions

    import numpy as np

    from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
    from siamfcpp_ros.engines.selection import open_engine, why_absent
    from siamfcpp_ros.errors import UserError
    from siamfcpp_ros.model import load_model

    def say(topic: str, text: object) -> None:
        click.echo(f"{topic:<10} {text}")

    say("machine", f"{platform.platform()}, Python {platform.python_version()}")
    prefixes = ("numpy", "opencv", "onnx", "torch", "tensorrt", "cuda-bindings", "cuda_bindings")
    packages = {f"{each.metadata['Name']} {each.version}".lower() for each in distributions()}
    say("packages", ", ".join(sorted(each for each in packages if each.startswith(prefixes))))
    model = load_model(model_name)
    say("model", f"{model.folder}: {model.spec.architecture}, {len(model.files())} files match their checksums")
    reference = model.reference()

    if engine_name == "auto":
        # A broken TensorRT is what the user came to find, so it must not be hidden by falling back to the CPU.
        engine_name = next((name for name in ("tensorrt", "tensorrt-rtx") if not why_absent(name)), "auto")
    started = time.perf_counter()
    engine = open_engine(model, engine_name, threads)
    say("engine", f"{engine}, ready in {time.perf_counter() - started:.2f} s")
    deviation, limit = deviation_of(engine), LIMITS[engine.precision]
    say("outputs", f"differ from the reference by {deviation} (limit: {limit})")

    kernel = engine.embed(reference.template)
    seconds: list[float] = []
    while len(seconds) <= 2 * WARM_UP_RUNS or (len(seconds) < MOST_RUNS and sum(seconds) < MOST_SECONDS):
        started = time.perf_counter()
        engine.search(reference.search, kernel)
        seconds.append(time.perf_counter() - started)
    engine.close()
    p50, p99 = np.percentile(seconds[WARM_UP_RUNS:], [50, 99]) * 1000
    say("latency", f"p50 {p50:.2f} ms, p99 {p99:.2f} ms for the network, over {len(seconds) - WARM_UP_RUNS} runs")
    if not deviation.within(limit):
        raise UserError(f"{engine} gives wrong outputs for this model: do not fly it")
    say("verdict", "ok")
