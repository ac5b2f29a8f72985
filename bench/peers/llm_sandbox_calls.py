"""Runs `print(1+1)` in one open llm-sandbox session for each line of stdin."""

import sys

from llm_sandbox import SandboxSession

image, runtime = sys.argv[1:]
volume = {"Type": "volume", "Target": "/sandbox", "Source": ""}
settings = {"runtime": runtime, "network_mode": "none", "mounts": [volume]}
with SandboxSession(image=image, skip_environment_setup=True, keep_template=True, runtime_configs=settings) as session:
    for _ in sys.stdin:
        print(session.run("print(1+1)").stdout.strip(), flush=True)
