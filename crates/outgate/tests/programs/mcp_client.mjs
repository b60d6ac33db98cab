// mcp_client.mjs URL: lists the tools and makes four calls with the TypeScript SDK and $TOKEN.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit });
const client = new Client({ name: "agent", version: "1" });
await client.connect(transport);
console.log("tools:", ...(await client.listTools()).tools.map((tool) => tool.name));
for (const [name, path] of [
  ["read_file", "/docs/a.md"],
  ["delete_file", "/docs/a.md"],
  ["read_file", "/etc/shadow"],
  ["read_file", "/docs/b.md"],
]) {
  try {
    const { content } = await client.callTool({ name, arguments: { path } });
    console.log(/** @type {{text: string}[]} */ (content)[0].text);
  } catch (error) {
    console.log(/** @type {Error} */ (error).message);
  }
}
await transport.terminateSession();
await client.close();
