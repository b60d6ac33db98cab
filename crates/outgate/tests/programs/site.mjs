// One site in each version of HTTP: ports 80 and 443 speak only HTTP/1.1, and 82 and 442 only HTTP/2.
// The higher two use certificate.pem and key.pem. Each line of input goes to every open /feed, except that
// `end` ends them and `drop` cuts their connections.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { createInterface } from "node:readline";
import { upgrade } from "./site_upgrade.mjs";

/** @typedef {http.IncomingMessage | http2.Http2ServerRequest} Request */
/** @typedef {import("node:stream").Writable & Pick<http.ServerResponse, "addTrailers"> & {writeHead(status: number, headers?: object): unknown}} Response */

/** @type {Set<Response>} */
const feeds = new Set();
/** @type {Set<import("node:stream").Duplex>} */
const sockets = new Set();

/** @type {Record<string, (request: Request, response: Response) => unknown>} */
const routes = {
  hello(request, response) {
    const { host, cookie, ":authority": authority } = request.headers;
    response.end(`${request.method} HTTP/${request.httpVersion} ${authority ?? host} ${cookie}`);
  },
  async sum(request, response) {
    const hash = createHash("sha256");
    request.on("data", (chunk) => hash.update(chunk));
    await once(request, "end");
    response.writeHead(200, { trailer: "x-seen" });
    response.write(hash.digest("hex"));
    response.addTrailers({ "x-seen": request.trailers["x-sent"] ?? "nothing" });
    response.end();
  },
  echo(request, response) {
    request.pipe(response);
  },
  feed(_, response) {
    feeds.add(response);
    response.on("close", () => feeds.delete(response));
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write("open\n");
  },
  // Answers at once, then prints each piece of the upload and how that ends.
  listen(request, response) {
    response.write("listening\n");
    request.on("data", (chunk) => process.stdout.write(chunk));
    request.on("close", () => console.log(request.aborted ? "broken off" : "complete"));
  },
  git(request, response) {
    const { pathname, search } = new URL(request.url ?? "", "http://site");
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: "..",
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "lab",
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"],
    };
    const backend = spawn("git", ["http-backend"], { env });
    request.pipe(backend.stdin);
    let head = Buffer.alloc(0);
    backend.stdout.on("data", function readHead(chunk) {
      head = Buffer.concat([head, chunk]);
      const end = head.indexOf("\r\n\r\n");
      if (end < 0) return;
      response.writeHead(200, { "content-type": /Content-Type: (.*)/.exec(head.toString("latin1"))?.[1] });
      response.write(head.subarray(end + 4));
      backend.stdout.off("data", readHead).pipe(response);
    });
  },
};

/** @param {Request} request @param {Response} response */
async function answer(request, response) {
  try {
    await routes[request.url?.split("/")[1] ?? ""](request, response);
  } catch {
    response.destroy();
  }
}

const identity = { cert: readFileSync("certificate.pem"), key: readFileSync("key.pem") };
const servers = {
  80: http.createServer({ requestTimeout: 0 }),
  443: https.createServer({ ...identity, requestTimeout: 0 }),
  82: http2.createServer(),
  442: http2.createSecureServer(identity),
};
for (const [port, server] of Object.entries(servers)) {
  /** @type {import("node:events").EventEmitter} */
  const events = server;
  events.on("request", answer).on("upgrade", upgrade);
  events.on("connection", (socket) => sockets.add(socket));
  events.on("checkContinue", (request, response) => {
    if (request.url === "/decline") return response.writeHead(413).end("declined");
    response.writeContinue();
    answer(request, response);
  });
  await once(server.listen(port), "listening");
}
console.log("ready");

for await (const line of createInterface(process.stdin)) {
  for (const feed of feeds) {
    if (line === "end") feed.end();
    else feed.write(`${line}\n`, () => line === "drop" && setImmediate(cut));
  }
}

function cut() {
  for (const socket of sockets) socket.destroy();
}
