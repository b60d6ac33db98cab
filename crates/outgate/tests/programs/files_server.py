"""Serves the directory in its fourth argument: a listing, a file, or a repository through git's own CGI."""

import os
import subprocess
import sys
from pathlib import Path

from lab_site import Site, serve

ROOT = Path(sys.argv[4])


class Files(Site):
    def do_GET(self) -> None:
        path = ROOT / self.path.lstrip("/")
        if ".git/" in self.path:
            self.do_POST()
        elif path.is_dir():
            links = "".join(f'<a href="{file.name}">{file.name}</a>' for file in path.iterdir())
            self.reply(200, links.encode(), {"Content-Type": "text/html"})
        elif path.is_file():
            self.reply(200, path.read_bytes(), {})
        else:
            self.reply(404, b"", {})

    def do_HEAD(self) -> None:
        self.reply(200, b"", {})

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(ROOT),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        answer = subprocess.check_output(
            ["git", "http-backend"], input=self.read_body(), env={**os.environ, **request}
        )
        head, _, body = answer.partition(b"\r\n\r\n")
        self.reply(200, body, dict(line.split(": ", 1) for line in head.decode().splitlines()))


serve(Files)
