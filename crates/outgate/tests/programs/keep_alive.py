"""keep_alive.py http|https HOST: makes the requests on its input, such as `GET /`, over one connection.

For each it prints the status and the body, or `closed`. It never connects again.
"""

import http.client
import sys


def main() -> None:
    kind = http.client.HTTPSConnection if sys.argv[1] == "https" else http.client.HTTPConnection
    connection = kind(sys.argv[2])
    connection.connect()
    connection.auto_open = False
    for line in sys.stdin:
        method, path = line.split()
        try:
            connection.request(method, path, body=b"data" if method == "POST" else None)
            response = connection.getresponse()
            print(response.status, response.read().decode().strip(), flush=True)
        except (OSError, http.client.HTTPException):
            print("closed", flush=True)


main()
