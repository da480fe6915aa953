"""`hf-dual serve`."""

import logging
import os
import signal
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from hf_dual.cli import options
from hf_dual.cli.flags import Serve
from hf_dual.errors import InputError
from hf_dual.storage.outputs import check_output

if TYPE_CHECKING:
    from hf_dual.serve.guard import Policy

logger = logging.getLogger(__name__)

_MODULES = ("fastapi", "fastapi_offline", "python_multipart", "uvicorn")
_LONGEST_HEAD = 2**18  # bytes, since some clients put the whole text into the address


def run(flags: Serve) -> None:
    if missing := [name.replace("_", "-") for name in _MODULES if not find_spec(name)]:
        raise InputError(f"The server needs {', '.join(missing)}. Install the extra hf-dual[serve].")
    import uvicorn

    from hf_dual.serve.api import make_app
    from hf_dual.serve.corrections import Corrections
    from hf_dual.serve.routes import Routes
    from hf_dual.serve.service import Service

    policy = _policy(flags)
    with _listening(flags.host, flags.port) as listener:
        models = {name: options.open_dual_model(name, flags) for name in flags.model}
        (glossary, memories), corrections = options.resources(flags), None
        if flags.corrections:
            check_output("--corrections", path := Path(flags.corrections).expanduser(), flags.model)
            languages = dict.fromkeys(language for model in models.values() for language in model.config.languages)
            corrections = Corrections(path, [*languages])
            memories = [own for own in memories if Path(own).expanduser().resolve() != path.resolve()]
        service = Service(Routes(models, glossary, memories, bool(corrections), num_beams=flags.num_beams), corrections)
        # From here on, the notes of the other parts would quote people's text.
        for name in ("hf_dual", "python_multipart", "uvicorn"):
            logging.getLogger(name).setLevel(logging.ERROR)
        for name in (__name__, "hf_dual.serve"):
            logging.getLogger(name).setLevel(logging.INFO)
        service.warm_up()
        config = uvicorn.Config(
            make_app(service, policy),
            log_config=None,
            access_log=False,
            server_header=False,
            http="h11",
            ws="none",
            h11_max_incomplete_event_size=_LONGEST_HEAD,
        )
        server, (host, port) = uvicorn.Server(config), listener.getsockname()[:2]
        # uvicorn finishes the requests in flight, and then hands the signal on to this.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        logger.info(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}")
        try:
            server.run([listener])
        finally:
            service.close()


def _policy(flags: Serve) -> "Policy":
    from hf_dual.serve.guard import Policy, is_loopback

    key = os.environ.get("HF_DUAL_API_KEY") if flags.api_key is None else flags.api_key
    key = None if flags.no_api_key else key
    if key is not None and not key.strip():
        raise InputError("The API key is empty. Give --api_key or HF_DUAL_API_KEY a secret, or give --no_api_key.")
    is_private = not (key or flags.no_api_key)
    if is_private and not is_loopback(flags.host):
        raise InputError(
            f"Other machines can reach --host {flags.host}. Give a key that they must send, as --api_key or "
            "HF_DUAL_API_KEY, or give --no_api_key to serve anyone."
        )
    if flags.corrections and not key and (flags.no_api_key or flags.allow_origin):
        raise InputError("With --corrections, others could change what the server answers. Give it an --api_key.")
    origins = [origin.rstrip("/").lower() for origin in flags.allow_origin or ()]
    if wrong := [origin for origin in origins if origin != "*" and origin.count("/") != 2]:
        raise InputError(f"--allow_origin takes a site without a path, such as https://example.org; not {wrong[0]}.")
    return Policy(key, is_private, origins, flags.char_limit, flags.file_limit, flags.queue_limit)


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply would wait 40 ms for its second part
    return listener
