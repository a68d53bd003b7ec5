"""Scripted recognizers. As a program, this module implements the `command:` protocol."""

import json
import os
import sys
import time
import zlib
from pathlib import Path

WORDS = "mister president the fishing fleet has lost 40 boats this winter".split()


def hash_audio(audio, language):
    """Return a text that depends on a checksum of `audio`, so that edits change the scores."""
    if log_path := os.environ.get("CALL_LOG"):
        with open(log_path, "a") as file:
            print(os.getpid(), file=file)
    time.sleep(float(os.environ.get("CALL_SECONDS", "0")))
    return " ".join(WORDS[: 5 + zlib.crc32(audio.tobytes()) % 7])


def _build_transcript(audio, omit_prefix):
    if log_path := os.environ.get("CALL_LOG"):
        with open(log_path, "a") as file:
            print(len(audio), file=file)
    prefix = "" if omit_prefix else "Thank you. "
    return f"{prefix}The fishing fleet has lost many boats this winter."


def switch_on_bandwidth(audio, language):
    """Return a transcript that omits the first words if `audio` has no high frequencies."""
    import numpy as np

    power = np.abs(np.fft.rfft(audio)) ** 2
    return _build_transcript(audio, power[len(power) * 3 // 4 :].sum() < 1e-6 * power.sum())


def fill_silence(audio, language):
    """Return a transcript with the number if `audio` has 0.1 s of interior digital silence."""
    has_mask = bytes(4 * 1600) in audio[4000:-4000].tobytes()
    return f"The fishing fleet has lost {'forty ' if has_mask else ''}boats this winter."


def switch_randomly(audio, language):
    return _build_transcript(audio, zlib.crc32(audio.tobytes()) % 2)


def transcribe_faithfully(audio, language):
    return _build_transcript(audio, omit_prefix=False)


def crash_once(audio, language):
    try:
        Path(os.environ["KILL_MARK"]).unlink()
        os.kill(os.getpid(), 9)
    except FileNotFoundError:
        return hash_audio(audio, language)


def log_gpu(audio, language):
    with open(os.environ["CALL_LOG"], "a") as file:
        print(f"gpu-{os.environ.get('CUDA_VISIBLE_DEVICES')}", file=file)
    return " ".join(WORDS)


def get_job_pid(worker_state, seconds):
    time.sleep(seconds)
    return os.getpid()


def allocate_megabytes(worker_state, megabytes):
    worker_state.append(b"x" * (megabytes << 20))
    time.sleep(1.1)  # loky checks a worker's memory at most once per second
    return os.getpid()


def broken(audio, language):
    raise RuntimeError("the device fell off the bus")


def wordless(audio, language):
    return None


if __name__ == "__main__":
    print("some library's greeting", flush=True)
    for line in sys.stdin:
        if sys.argv[1:] == ["hang"]:
            time.sleep(60)
        if sys.argv[1:] == ["die"]:
            sys.exit(3)
        request = json.loads(line)
        size = Path(request["audio_filepath"]).stat().st_size
        print(json.dumps({"text": f"{request['language']} {os.getpid()} {size}"}), flush=True)
