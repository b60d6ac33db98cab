// What site.mjs does with an upgrade. It greets in the same write as its 101, then echoes.
// A WebSocket echoes frame by frame, and closes with code 4001 on the text `leave`.

import { createHash } from "node:crypto";

const [FINAL, TEXT, CLOSE, PING, PONG] = [0x80, 1, 8, 9, 10];

/** @param {import("node:http").IncomingMessage} request @param {import("node:stream").Duplex} socket @param {Buffer} early */
export function upgrade(request, socket, early) {
  const { upgrade: protocol, "sec-websocket-key": key, authorization } = request.headers;
  const head = `HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${protocol}\r\n`;
  socket.on("error", () => socket.destroy()).unshift(early);
  if (protocol !== "websocket") {
    socket.write(`${head}\r\nwelcome\n`);
    socket.pipe(socket);
    return;
  }
  const accept = createHash("sha1").update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest("base64");
  // Credentials are repeated a byte to a fragment.
  const credentials = authorization ? Buffer.from(authorization.split(" ")[1], "base64") : [];
  const greeting = [Buffer.from("welcome"), ...Array.from(credentials, (byte) => Buffer.of(byte))];
  const frames = greeting.map((part, at) => frame((at ? 0 : TEXT) | (at + 1 < greeting.length ? 0 : FINAL), part));
  socket.write(Buffer.concat([Buffer.from(`${head}Sec-WebSocket-Accept: ${accept}\r\n\r\n`), ...frames]));

  let unread = Buffer.alloc(0);
  socket.on("end", () => socket.end());
  socket.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    for (let next = parse(unread); next; next = parse(unread)) {
      const { first, payload, end } = next;
      unread = unread.subarray(end);
      if (first === (FINAL | TEXT)) console.log(String(payload));
      if (String(payload) === "leave") socket.end(frame(FINAL | CLOSE, Buffer.from("\x0f\xa1so long", "latin1")));
      else if (first === (FINAL | CLOSE)) socket.end(frame(first, payload));
      else socket.write(frame(first === (FINAL | PING) ? FINAL | PONG : first, payload));
    }
  });
}

/** @param {number} first @param {Uint8Array} payload */
function frame(first, payload) {
  const { length } = payload;
  const wide = Buffer.alloc(8);
  wide.writeBigUInt64BE(BigInt(length));
  const size = length < 126 ? [length] : length < 65536 ? [126, ...wide.subarray(6)] : [127, ...wide];
  return Buffer.concat([Buffer.of(first, ...size), payload]);
}

/** Reads a masked frame, if it is whole. @param {Buffer} bytes */
function parse(bytes) {
  const short = bytes[1] & 0x7f;
  const start = short < 126 ? 6 : short === 126 ? 8 : 14;
  if (bytes.length < start) return;
  const end = start + (short < 126 ? short : short === 126 ? bytes.readUInt16BE(2) : bytes.readUInt32BE(6));
  if (bytes.length < end) return;
  const payload = Buffer.from(bytes.subarray(start, end).map((byte, at) => byte ^ bytes[start - 4 + (at % 4)]));
  return { first: bytes[0], payload, end };
}
