"""Serves DNS and HTTP in a new network namespace, and runs the servers in `sys.argv` against them.

Prints each server's output and the names that the resolver was asked for, as JSON.
"""

import fcntl
import http.server
import json
import socket
import struct
import subprocess
import sys
import threading

PUBLIC_ADDRESS = "203.0.113.7"
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
queried_names = set()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def serve_dns(resolver):
    while True:
        query, sender = resolver.recvfrom(512)
        end = query.index(0, 12)
        name = "".join(chr(byte) if byte > 32 else "." for byte in query[13:end])
        queried_names.add(name)
        address = "127.0.0.1" if name.startswith("internal.") else PUBLIC_ADDRESS
        record = struct.pack("!HHHIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(address))
        is_ipv4 = query[end + 2] == 1
        header = query[:2] + struct.pack("!5H", 0x8180, 1, is_ipv4, 0, 0)
        resolver.sendto(header + query[12 : end + 5] + record * is_ipv4, sender)


resolver = socket.socket(type=socket.SOCK_DGRAM)
fcntl.ioctl(resolver, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(PUBLIC_ADDRESS))
fcntl.ioctl(resolver, SIOCSIFADDR, alias)
subprocess.run(["mount", "--bind", "resolv.conf", "/etc/resolv.conf"], check=True)
resolver.bind(("127.0.0.1", 53))
threading.Thread(target=serve_dns, args=[resolver], daemon=True).start()
for port in (80, 8080):
    server = http.server.HTTPServer(("", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
queried_names.clear()

outputs = {}
for name in sys.argv[1:]:
    process = subprocess.run(["providerctl", "mcp", "run", name], capture_output=True, text=True)
    outputs[name] = {"stdout": process.stdout, "stderr": process.stderr}
print(json.dumps({"outputs": outputs, "queried": sorted(queried_names)}))
