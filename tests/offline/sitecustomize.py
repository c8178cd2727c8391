"""With this folder on PYTHONPATH, a process reports and refuses every connection that would leave the machine."""

import sys


def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1]
        host = address[0] if isinstance(address, tuple) else address
        if host not in ("127.0.0.1", "::1", "localhost", None):
            print(f"tried to connect to {host}", file=sys.stderr)
            raise OSError("The network is cut.")


sys.addaudithook(refuse)
