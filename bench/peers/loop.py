"""Runs each line of stdin, which is code as JSON, and answers with what it printed. The argument says in what."""

import contextlib
import io
import json
import subprocess
import sys
from collections.abc import Callable

Runner = Callable[[str], str]


def bare() -> Runner:
    namespace: dict[str, object] = {}

    def run(code: str) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, namespace)
        return printed.getvalue()

    return run


def jupyter() -> Runner:
    from jupyter_client.manager import start_new_kernel

    _, client = start_new_kernel(stderr=subprocess.DEVNULL)

    def run(code: str) -> str:
        messages: list[dict] = []
        reply = client.execute_interactive(code, output_hook=messages.append)["content"]
        assert reply["status"] == "ok", reply
        return "".join(each["content"]["text"] for each in messages if each["content"].get("name") == "stdout")

    return run


def llm_sandbox(settings: str) -> Runner:
    import atexit

    from llm_sandbox import InteractiveSandboxSession

    class Session(InteractiveSandboxSession):
        def _ensure_runtime_dependencies(self) -> None:
            """It would fetch IPython, which is mounted instead."""
            self._python_exec_path = "python3"
            self.execute_command(f"mkdir -p {self._commands_dir} {self._results_dir}")

    session = Session(skip_environment_setup=True, keep_template=True, max_memory=None, **json.loads(settings))
    session.open()
    atexit.register(session.close)

    def run(code: str) -> str:
        result = session.run(code)
        assert result.exit_code == 0, result
        return result.stdout

    return run


runner = {"bare": bare, "jupyter": jupyter, "llm_sandbox": llm_sandbox}[sys.argv[1]](*sys.argv[2:])
for line in sys.stdin:
    sys.stdout.write(json.dumps(runner(json.loads(line))) + "\n")
    sys.stdout.flush()
