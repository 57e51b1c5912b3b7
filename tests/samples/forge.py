"""A forge over TLS: git, Git LFS, npm, pip and an API, behind one token. It is also the machine's
proxy, which leads every name to it. `forge.py DIRECTORY TOKEN` prints the proxy's port and its own."""

import base64, http.server, io, json, os, socket, ssl, subprocess, sys, threading, zipfile

root, token = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(f"{root}/certificate.pem", f"{root}/key.pem")


class Forge(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        whole = b""
        while size := int(self.rfile.readline(), 16):
            whole += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return whole

    def reply(self, status, body=b"", kind="text/plain", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        body, given = self.body(), self.headers.get("Authorization", "")
        login = base64.b64decode(given[6:]).decode() if given.startswith("Basic ") else given
        path, _, query = self.path.partition("?")
        holds = token in str(self.headers) or token in login
        with open(f"{root}/log", "a") as log:
            print("token" if holds else "none", self.headers["Host"], self.command, path, file=log)
        here = f"https://{self.headers['Host']}"
        if path.startswith("/public"):
            self.reply(200, b"public\n")
        elif not holds:
            self.reply(401, b"who?\n", **{"WWW-Authenticate": 'Basic realm="forge"'})
        elif path.startswith("/echo"):
            kind = "application/json" if path.endswith("json") else "text/plain"
            self.reply(200, f"echo {given} {login}\n".encode(), kind, Seen=given)
        elif path == "/away":
            self.reply(302, Location="https://other.invalid/public")
        elif path.endswith("/objects/batch"):
            asked = json.loads(body)
            action = lambda it: {"href": f"{here}{path[:-5]}{it['oid']}", "header": {"Authorization": given}}
            objects = [{**it, "actions": {asked["operation"]: action(it)}} for it in asked["objects"]]
            self.reply(200, json.dumps({"objects": objects}).encode(), "application/vnd.git-lfs+json")
        elif "/info/lfs/objects/" in path:
            file = f"{root}/lfs-{os.path.basename(path)}"
            self.command == "PUT" and open(file, "wb").write(body)
            self.reply(200, b"" if self.command == "PUT" else open(file, "rb").read())
        elif "/info/lfs/" in path:
            self.reply(404)
        elif ".git/" in path:
            self.git(path, query, body)
        elif path.startswith("/npm/"):
            versions = {"1.2.3": {"name": "@corp/lib", "version": "1.2.3"}}
            package = {"name": "@corp/lib", "dist-tags": {"latest": "1.2.3"}, "versions": versions}
            self.reply(200, json.dumps(package).encode(), "application/json")
        elif path.startswith("/simple/"):
            self.reply(200, b'<a href="/lib-1-py3-none-any.whl">lib-1-py3-none-any.whl</a>', "text/html")
        elif path.endswith(".whl"):
            with zipfile.ZipFile(wheel := io.BytesIO(), "w") as files:
                files.writestr("lib-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lib\nVersion: 1\n")
                files.writestr("lib-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            self.reply(200, wheel.getvalue())
        else:
            self.reply(200, b"served\n")

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def git(self, path, query, body):
        env = dict(
            PATH=os.environ["PATH"], GIT_PROJECT_ROOT=root, GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="test",
            PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command,
            CONTENT_TYPE=self.headers.get("Content-Type", ""), GIT_PROTOCOL=self.headers.get("Git-Protocol", ""),
            HTTP_CONTENT_ENCODING=self.headers.get("Content-Encoding", ""),
        )
        printed = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
        head, _, body = printed.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.reply(int(headers.get("Status", "200")[:3]), body, headers.get("Content-Type", "text/plain"))


def serve(client, is_proxied):
    try:
        if is_proxied and client.recv(7, socket.MSG_PEEK) == b"CONNECT":
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += client.recv(1) or b"\r\n\r\n"
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        if client.recv(1, socket.MSG_PEEK) == b"\x16":
            client = context.wrap_socket(client, server_side=True)
        Forge(client, ("", 0), None)
    except OSError:
        pass
    client.close()


def listen(is_proxied):
    listener = socket.create_server(("127.0.0.1", 0))

    def accept():
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0], is_proxied), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]


print(listen(True), listen(False), flush=True)
sys.stdin.read()
