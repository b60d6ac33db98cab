// Looks a name up, opens its own TLS socket to the answer, and prints the response to a GET.
// On failure it prints how many milliseconds that took.

import { lookup } from "node:dns/promises";
import { connect } from "node:tls";
import { pipeline } from "node:stream/promises";

const name = process.argv[2];
const started = Date.now();
try {
  const { address } = await lookup(name);
  const socket = connect({ host: address, port: 443, servername: name });
  socket.write(`GET / HTTP/1.1\r\nHost: ${name}\r\nConnection: close\r\n\r\n`);
  await pipeline(socket, process.stdout, { end: false });
} catch (error) {
  console.error(String(error));
  console.log(Date.now() - started);
  process.exitCode = 1;
}
