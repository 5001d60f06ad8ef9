"""Serves one GGUF file with llama.cpp, on a loopback port behind a key, and leaves when idle.

Run as `python -m dsh_notebook.models.embedded.server GGUF ADDRESS_FILE WINDOW SLOTS`. Its lock
is held for as long as it lives, and the address file appears once it answers.
"""

import json
import os
import re
import secrets
import sys
import time
from pathlib import Path
from typing import Any

import filelock
import psutil

from dsh_notebook.storage import save

IDLE_SECONDS = 600
DEFAULT_TEMPERATURE = 0.2
# Tokens read in one go. Work for a client that has left stops only between two batches.
BATCH = 256
_POLL_SECONDS = 0.5


def main(weights: str, address_file: str, window: str, slots: str) -> None:
    address = Path(address_file)
    idle_seconds = float(os.environ.get("DSH_NOTEBOOK_IDLE_SECONDS", IDLE_SECONDS))
    lock = filelock.FileLock(address.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0.2)  # a client holds it for a moment, to see whether we run
    except filelock.Timeout:
        return  # another server has the job
    address.with_suffix(".log").write_bytes(b"")
    key = secrets.token_urlsafe()
    server = _start(weights, key, int(window), int(slots))
    save(address, json.dumps({"url": server.listening_address, "key": key}).encode())
    _wait_until_idle(server, address, max(idle_seconds, _POLL_SECONDS))
    address.unlink(missing_ok=True)
    os._exit(0)  # without waiting for the engine's threads


def _start(weights: str, key: str, window: int, slots: int) -> Any:
    # Threads that spin while they wait are ruinous when other programs want the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = False
    params.endpoint_metrics = True
    params.verbosity = 2  # warnings and errors
    params.warmup = params.fit_params = False
    # All slots share one window, and earlier prompts are kept only there, so memory is fixed.
    params.n_ctx, params.n_parallel, params.kv_unified = window, slots, True
    params.cache_ram_mib, params.cache_idle_slots = 0, False
    params.n_batch = params.n_ubatch = BATCH
    params.sampling.temp = DEFAULT_TEMPERATURE
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads, cpu.poll = _threads(), 0
    return xllamacpp.Server(params)


def _threads() -> int:
    if chosen := os.environ.get("DSH_NOTEBOOK_THREADS"):
        return max(int(chosen), 1)
    cores = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return min(cores, allowed)


def _wait_until_idle(server: Any, address: Path, idle_seconds: float) -> None:
    batches: list[str] = []
    last_work = last_look = time.monotonic()
    while address.exists() and last_look - last_work < idle_seconds:
        time.sleep(_POLL_SECONDS)
        # Seldom: while llama.cpp answers this, it puts off noticing that a client has left.
        if time.monotonic() - last_look > idle_seconds / 10:
            before, batches = batches, re.findall(r"n_decode_total (\S+)", server.handle_metrics())
            last_look = time.monotonic()
            if batches != before:
                last_work = last_look


if __name__ == "__main__":
    main(*sys.argv[1:])
