"""An MCP server over HTTP that wants a login, with its issuer on a second port.

It writes both ports to `ports`. Removing `sessions` or `tokens` makes it forget them, and each
call that it carries out adds a line to `calls`. Run it in the directory for those files.
"""

import base64, hashlib, itertools, json, os, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

serial = itertools.count()
pending = {}


def issue(kind):
    value = f"made-up-{kind}-{next(serial):08}"
    with open(kind, "a") as file:
        print(value, file=file)
    return value


def knows(kind, value):
    return os.path.exists(kind) and value in open(kind).read().split()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"content_type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/resource":
            self.answer(200, {"resource": f"{own}/mcp", "authorization_servers": [issuer]})
        elif url.path == "/.well-known/oauth-authorization-server":
            ends = {"authorization": "authorize", "token": "token", "registration": "register"}
            ends = {f"{name}_endpoint": f"{issuer}/{path}" for name, path in ends.items()}
            self.answer(200, {"issuer": issuer, "code_challenge_methods_supported": ["S256"], **ends})
        elif url.path == "/authorize":
            pending["challenge"] = query["code_challenge"]
            self.answer(302, location=query["redirect_uri"] + "?" + urlencode({"code": "c", "state": query["state"]}))
        else:
            self.answer(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/register":
            self.answer(201, {**json.loads(body), "client_id": "registered"})
        elif self.path == "/token":
            self.grant(dict(parse_qsl(body)))
        elif not knows("tokens", self.headers.get("authorization", "").removeprefix("Bearer ")):
            self.answer(401, www_authenticate=f'Bearer resource_metadata="{own}/resource"')
        else:
            self.serve(json.loads(body))

    def grant(self, form):
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proven = base64.urlsafe_b64encode(digest).decode().rstrip("=") == pending.get("challenge")
        if not (proven or knows("refresh", form.get("refresh_token"))):
            return self.answer(400, {"error": "invalid_grant"})
        open("refresh", "w").close()
        tokens = {"access_token": issue("tokens"), "refresh_token": issue("refresh")}
        self.answer(200, {"token_type": "Bearer", "expires_in": 3600, **tokens})

    def serve(self, request):
        def result(value, **headers):
            self.answer(200, {"jsonrpc": "2.0", "id": request["id"], "result": value}, **headers)

        if request["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "far", "version": "1"}}
            result({"protocolVersion": "2025-11-25", **about}, mcp_session_id=issue("sessions"))
        elif not knows("sessions", self.headers.get("mcp-session-id")):
            self.answer(404)
        elif request["method"] == "tools/list":
            result({"tools": [{"name": "do", "inputSchema": {"type": "object"}}]})
        elif request["method"] == "tools/call":
            issue("calls")
            arguments = request["params"]["arguments"]
            if "forget" in arguments:
                os.remove(arguments["forget"])
            text = f"done for {self.headers['authorization']}" + "x" * arguments.get("pad", 0)
            result({"content": [{"type": "text", "text": text}]})
        else:
            self.answer(202)


servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
own, issuer = (f"http://127.0.0.1:{server.server_port}" for server in servers)
with open("ports", "w") as file:
    print(*(server.server_port for server in servers), file=file)
threading.Thread(target=servers[1].serve_forever, daemon=True).start()
servers[0].serve_forever()
