"""What watching adds to confined code: `python benchmarks/watching.py`."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from dsh_notebook.sandbox import watching
from dsh_notebook.sandbox.interpreters import run_code
from dsh_notebook.sandbox.types import Interpreters, Policy

CALLS = """
import json, time
import numpy as np, pandas as pd
random = np.random.default_rng(0)
df = pd.DataFrame({"id": random.integers(0, 1000, 10**6), "key": random.choice([*"abc"], 10**6)})
df["text"] = df.id.astype(str)
df.loc[::100, ["key", "text"]] = None, "x"
lookup = pd.DataFrame({"id": range(990), "value": 1})

def best_ms(call):
    times = []
    for _ in range(7):
        start = time.process_time()
        eval(call)
        times.append(time.process_time() - start)
    return min(times) * 1000

calls = [
    "df.dropna()",
    "df.merge(lookup)",
    "df.groupby('key').id.sum()",
    "pd.to_numeric(df.text, errors='coerce')",
    "df.text[:50_000].apply(lambda x: pd.to_numeric(x, errors='coerce'))",
]
print(json.dumps({call: best_ms(call) for call in calls}))
"""


def run(code: str, folder: str, is_watched: bool) -> tuple[float, str]:
    time.sleep(0.05)  # the launcher makes its next fork meanwhile
    start = time.perf_counter()
    result = run_code(
        "python",
        code,
        interpreters=Interpreters(timeout_ms=300_000),
        cwd=folder,
        policy=Policy(scratch=folder),
        env=watching.environment(Path(folder)) if is_watched else {},
    )
    if is_watched:
        watching.take_observed(Path(folder), "")
    if not result.ok:
        raise SystemExit(result.stderr)
    return (time.perf_counter() - start) * 1000, result.stdout


def main() -> None:
    print("| Code | Plain, ms | Watched, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for code in ("print(1)", "import pandas"):
            pairs = [[run(code, folder, each)[0] for each in (False, True)] for _ in range(60)]
            plain, watched = map(statistics.median, zip(*pairs, strict=True))
            print(f"| `{code}` | {plain:.1f} | {watched:.1f} |")
        without, within = (json.loads(run(CALLS, folder, each)[1]) for each in (False, True))
        for call in without:
            print(f"| `{call}` | {without[call]:.0f} | {within[call]:.0f} |")


if __name__ == "__main__":
    main()
