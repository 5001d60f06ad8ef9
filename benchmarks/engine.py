"""Start, speed and memory of the embedded engine, on models that are downloaded. Linux only.

    python benchmarks/engine.py [--against CHECKOUT] [MODEL ...]

`--against` also measures another version of dsh-notebook, whose engine must be installed here.
The start lasts from the first request to its third token. Figures for each second of processor
time, in brackets, change less when the computer is busy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from measuring import peak_mb

ROOT = Path(__file__).parents[1]
MODELS = ["HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
COLUMNS = ["Version", "Model", "Start, s", "Prompt tokens/s", "Output tokens/s"]
COLUMNS += ["Output, 4 at once", "Peak GB", "Load average"]
TABLE = "".join(f"Shop {n} sold {n * 37 % 101} chairs in week {n % 9}.\n" for n in range(30))
OUTPUT_TOKENS = 48


def measure(name, runtime):
    from dsh_notebook.models.client import complete
    from dsh_notebook.models.discovery import find_model
    from dsh_notebook.models.types import Message, ModelSettings, Request

    model = find_model(name, {name: ModelSettings(provider="embedded")})

    def ask(text, tokens):
        messages = (Message("user", text),)
        options = {"max_tokens": tokens, "temperature": 0, "think": False}
        return complete(model, Request(system="Help.", messages=messages, **options)).usage

    def speed(count_tokens):
        started, used = time.perf_counter(), processor_seconds(server)
        tokens = count_tokens()
        wall, used = time.perf_counter() - started, processor_seconds(server) - used
        return f"{tokens / wall:.1f} ({tokens / used:.1f})"

    def write_at_once(count, tokens=OUTPUT_TOKENS):
        with ThreadPoolExecutor(count) as pool:
            usages = pool.map(lambda _: ask(story, tokens), range(count))
            return sum(usage.completion_tokens for usage in usages)

    story = "Tell a long story."
    started = time.perf_counter()
    shared = ask(story, 3).prompt_tokens
    start = time.perf_counter() - started
    everyone = psutil.process_iter(["cmdline"])
    ours = (process for process in everyone if runtime in " ".join(process.info["cmdline"] or ()))
    server = max(ours, key=processor_seconds)
    row = [f"{start:.1f} ({processor_seconds(server):.1f})"]
    output = speed(lambda: write_at_once(1))
    together = "-"
    if model.slots >= 4:
        write_at_once(4, tokens=3)  # so that every slot has read the prompt
        together = speed(lambda: write_at_once(4))
    row += [speed(lambda: ask(TABLE + story, 3).prompt_tokens - shared), output, together]
    peak = peak_mb(Path(f"/proc/{server.pid}/status").read_text()) * 2**20 / 1e9
    server.kill()
    return [*row, f"{peak:.2f}", f"{os.getloadavg()[0]:.1f}"]


def processor_seconds(process):
    return sum(process.cpu_times()[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--inner", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inner:
        with tempfile.TemporaryDirectory() as runtime:  # so that no running server is found
            os.environ["XDG_RUNTIME_DIR"] = runtime
            print("|", " | ".join([args.inner, *args.models, *measure(*args.models, runtime)]), "|")
        return

    from dsh_notebook.models.embedded import weights

    versions = {"this": ROOT} | ({args.against.name: args.against} if args.against else {})
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    for name in args.models:
        weights.quantised(weights.find(name) or sys.exit(f"Run `dsh-notebook download {name}`."))
        for version, root in versions.items():
            command = [sys.executable, __file__, "--inner", version, name]
            subprocess.run(
                command, env=os.environ | {"PYTHONPATH": str(root.resolve())}, check=True
            )


if __name__ == "__main__":
    main()
