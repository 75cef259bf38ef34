export type { Authenticate, Listening, ListenOptions, SiteOptions } from "./http/guard.ts";
export { type McpHandler, type McpHttpOptions, mcpHandler, serveMcpHttp } from "./mcp/http.ts";
export { type McpServerOptions, mcpServer } from "./mcp/server.ts";
