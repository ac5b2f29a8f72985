"""What a session's code may reach, and who may reach what it serves."""

from __future__ import annotations

import os

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..core.text_files import write_text
from ..packages import environment
from ..services import Services

# Not in /tmp, whose modules count as the user's own. It is root's, so no tool or code can change it.
_LIBRARY = "/dev/shm/.pymcp"
# src/guest/mcp_tools.py has the same.
_TOOLS_PORT = 3129


async def grant(services: Services, request: Request) -> Json:
    """Comes before any code. A sandbox of the pool did not know its principal at its start."""
    args, config = request.args, services.config
    before, path = environment.variables(config), []
    config.env = {**config.env, **args["env"]}
    if args["authority"]:
        config.ca_certificates += f"\n{args['authority']}"
        environment.write_roots(config)
    if args["modules"]:
        os.mkdir(_LIBRARY, 0o755)
        for name, source in args["modules"].items():
            write_text(f"{_LIBRARY}/{name}.py", source)
        path.append(_LIBRARY)
        config.env["PYTHONPATH"] = ":".join(filter(None, [before.get("PYTHONPATH"), _LIBRARY]))
    if "mcp_tools" in args["modules"]:
        services.loopback.relay.listen("tools", _TOOLS_PORT)
    if args["hosts"]:
        services.loopback.routes.allow(args["hosts"])
    if added := {name: value for name, value in environment.variables(config).items() if before.get(name) != value}:
        services.interpreter.tell({"do": "adopt", "env": added, "path": path})
    return {}


async def allow(services: Services, request: Request) -> Json:
    """The allowed hosts have changed since the grant."""
    services.loopback.routes.allow(request.args["hosts"])
    return {}


async def connect(services: Services, request: Request) -> Json:
    """Joins a stream of the host's to a port on which code may be listening."""
    stream, listening = services.channel.stream(request.args["stream"]), False
    try:
        listening = await services.loopback.relay.connect(request.args["port"], stream)
    finally:
        if not listening:
            stream.close()
    return {"listening": listening}
