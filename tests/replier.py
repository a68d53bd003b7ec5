"""A `command:` model whose transcript is the size of the audio file in bytes.

The arguments select its modes. If the file named by FAULT exists, it names one fault to inject.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

modes = sys.argv[1:]
fault_file = Path(os.environ["FAULT"])
fault = fault_file.read_text() if fault_file.exists() else ""


def write_reply(**reply):
    os.write(1, json.dumps(reply).encode() + b"\n")


def iter_request_lines():
    if "reads-ahead" in modes:  # as `docker run -i` and ssh do
        lines = queue.Queue()

        def read_stdin():
            for line in sys.stdin:
                lines.put(line)
            lines.put("")

        threading.Thread(target=read_stdin, daemon=True).start()
        return iter(lines.get, "")
    return iter(sys.stdin.readline, None) if "fails-on-eof" in modes else sys.stdin


if fault == "surplus-at-startup":
    write_reply(text="ready")
for number, line in enumerate(iter_request_lines(), 1):
    path = json.loads(line)["audio_filepath"]
    with open(os.environ["CALL_LOG"], "a") as log:
        print(os.getpid(), file=log)
    path_field = {"audio_filepath": path} if "echoes-paths" in modes else {}
    reply = {"text": str(os.path.getsize(path)), **path_field}
    if "reads-ahead" in modes:
        time.sleep(0.05)
    if (fault, number) in (("surplus-first", 1), ("surplus-third", 3), ("surplus-then-crash", 6)):
        write_reply(text="surplus", **path_field)
        time.sleep(0.1)
    if (fault, number) == ("surplus-then-crash", 6):
        sys.exit(1)
    if (fault, number) == ("kill-parent", 4):
        os.kill(os.getppid(), 9)
        break
    if fault == "json-logs":
        write_reply(text="a log record")
    if fault == "deferred-reply":
        write_reply(text="queued")
        threading.Timer(0.3, write_reply, kwargs=reply).start()
        continue
    if fault == "verbose-output":
        print("x" * 200_000, flush=True)
    write_reply(**reply)
    if (fault, number) == ("duplicate-reply", 2):
        write_reply(**reply)
if fault == "verbose-output":
    print("x" * 200_000, flush=True)
