"""Sends a request exactly as it is written, to a host as a client with no proxy would reach it.

`request.py HOST[:PORT] LINE [HEADER...]`. `$NAME` is the name in TLS, or `plain` for none at all,
and `$BODY` follows the head."""

import os, socket, ssl, sys

target, line, *headers = sys.argv[1:]
host, _, port = target.partition(":")
name = os.environ.get("NAME", host)
connection = socket.create_connection((host, int(port or 443)))
if name != "plain":
    connection = ssl.create_default_context().wrap_socket(connection, server_hostname=name)
if not any(it.startswith("Host:") for it in headers):
    headers.append(f"Host: {target}")
if "BODY" not in os.environ:
    headers.append("Connection: close")
body = os.environ.get("BODY", "").encode().decode("unicode_escape")
connection.sendall("\r\n".join([f"{line} HTTP/1.1", *headers, "", body]).encode())
connection.settimeout(None if "BODY" not in os.environ else 5)
try:
    while reply := connection.recv(65536):
        sys.stdout.buffer.write(reply)
except TimeoutError:
    pass
