"""Where the server listens."""

import errno
import ipaddress
import os
import socket

from experiments.errors import InputError

DEFAULT_PORTS = range(7860, 7960)


def is_loopback(host: str) -> bool:
    """No name is looked up: any other than localhost may stand for another address a moment later."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str, port: int | None) -> socket.socket:
    """On `port`, or else on the first free default one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in DEFAULT_PORTS if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                number = error.errno or 0
                cause = os.strerror(number) if number > 0 else "there is no such host"
                raise InputError(f"cannot listen on {host}, port {candidate}: {cause}") from None
    taken = f"port {port} is" if port else f"ports {DEFAULT_PORTS[0]} to {DEFAULT_PORTS[-1]} are"
    raise InputError(f"{taken} in use on {host}: choose another with --port")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
