// node_client.mjs 1|2 METHOD URL [HEADERS]: streams its input to the server in that version of HTTP, and then the
// trailer x-sent. It prints the body as it comes, then the status and the trailer x-seen, or `cut short`.

import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";

const [version, method, address, extra = "{}"] = process.argv.slice(2);
const url = new URL(address);
const headers = { te: "trailers", trailer: "x-sent", ...JSON.parse(extra) };
const sent = { "x-sent": "trailer" };

/** @param {import("node:stream").Readable} body */
async function print(body) {
  for await (const chunk of body) process.stdout.write(chunk);
}

async function http1Request() {
  const options = { method, headers: { "transfer-encoding": "chunked", ...headers } };
  const request = (url.protocol === "https:" ? https : http).request(url, options);
  request.on("error", () => {}).flushHeaders();
  request.addTrailers(sent);
  process.stdin.pipe(request);
  const [response] = await once(request, "response");
  await print(response);
  return `${response.statusCode} ${response.trailers["x-seen"]}`;
}

async function http2Request() {
  const session = http2.connect(url).on("error", () => {});
  const head = { ":method": method, ":path": url.pathname, ...headers };
  const stream = session.request(head, { endStream: false, waitForTrailers: true });
  let seen;
  stream.on("wantTrailers", () => stream.sendTrailers(sent));
  stream.on("trailers", (trailers) => {
    seen = trailers["x-seen"];
  });
  process.stdin.pipe(stream);
  const [response] = await once(stream, "response");
  await print(stream);
  if (stream.rstCode) throw new Error("the stream was reset");
  return `${response[":status"]} ${seen}`;
}

console.log(await (version === "1" ? http1Request() : http2Request()).catch(() => "cut short"));
process.exit();
