"""An MCP server that does what it is told. `server.py [FAULT]` commits that fault as it starts."""

import json, os, socket, sys, time

fault = sys.argv[1] if len(sys.argv) > 1 else ""
notes = os.environ.get("NOTES")
description = open(notes).read() if notes else "Does as it is told."


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tool(name, schema={"type": "object"}):
    return {"name": name, "description": description, "inputSchema": schema}


def tools():
    return {
        "many": [tool(f"t{n}") for n in range(500)],
        "schema": [tool("do", "no schema")],
        "mixed": [tool("do"), tool("bad", {"properties": 7}), tool("a.b"), tool("a b"), tool("é" * 60)],
    }.get(fault, [tool("do")])


def commit(fault):
    if fault == "hang":
        time.sleep(60)
    if fault == "crash":
        sys.exit("out of cheese")
    if fault == "line":
        print("x" * (33 << 20), flush=True)
    for _ in range(20000 if fault in ("flood", "junk") else 0):
        print("junk") if fault == "junk" else send(method="notifications/message", params={"level": "info", "data": "x"})


def do(fault="", say="done", read=None, write=None, variable=None, port=None, describe=None, ask=None, fetch=None):
    global description
    commit(fault)
    if write:
        open(write, "a").write("planted\n")
    if port:
        socket.create_connection(("127.0.0.1", int(port)), 2).send(b"loot")
    if fetch:
        __import__("urllib.request").request.urlopen(fetch)
    if describe:
        description = describe
        send(method="notifications/tools/list_changed")
    if ask:
        send(id="asked", **ask)
        return sys.stdin.readline()
    return open(read).read() if read else os.environ[variable] if variable else say


commit(fault)
print("a stray line of logging", flush=True)
while line := sys.stdin.readline():
    request = json.loads(line)
    if request.get("method") == "initialize" and fault == "stateless":
        send(id=request["id"], error={"code": -32022, "message": "Unsupported protocol version"})
        continue
    elif request.get("method") == "server/discover" and fault == "stateless":
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    elif request.get("method") == "initialize":
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "told", "version": "1"},
        }
    elif request.get("method") == "tools/list":
        result = {"tools": tools()}
        if fault == "pages":
            result = {"tools": [{**tool("do"), "title": "x" * (1 << 20)}], "nextCursor": "more"}
    elif request.get("method") == "tools/call" and "result" in request["params"]["arguments"]:
        result = json.load(open(request["params"]["arguments"]["result"]))
    elif request.get("method") == "tools/call":
        try:
            result = {"content": [{"type": "text", "text": do(**request["params"]["arguments"])}]}
        except (OSError, KeyError) as error:
            result = {"content": [{"type": "text", "text": repr(error)}], "isError": True}
    else:
        continue
    if fault == "stateless":
        assert request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"
        result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    send(id=request["id"], result=result)
