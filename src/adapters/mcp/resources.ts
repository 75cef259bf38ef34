import type { Server } from "@modelcontextprotocol/sdk/server/index.js";
import {
  ErrorCode,
  ListResourcesRequestSchema,
  ListResourceTemplatesRequestSchema,
  McpError,
  ReadResourceRequestSchema,
  type ReadResourceResult,
  type Resource,
} from "@modelcontextprotocol/sdk/types.js";
import { CairnError, hasCode, invalidArgument } from "../../core/errors.ts";
import { mimeTypeOf } from "../../core/mime-type.ts";
import { childToward, nameOf, type Path, parsePath, ROOT } from "../../core/path.ts";
import { asBuffer } from "../../core/text.ts";
import { realPathOf } from "../../workspace/about-files.ts";
import type { Files } from "../../workspace/files.ts";
import type { Entry } from "../../workspace/operations/list.ts";

const SCHEME = "cairnfs://";
const PAGE_SIZE = 500;
const MAX_RESOURCE_BYTES = 16 * 1024 * 1024;
const RESOURCE_NOT_FOUND = -32002;

const uriOf = (path: string): string => SCHEME + path.split("/").map(encodeURIComponent).join("/");

function pathOf(uri: string): Path {
  if (!uri.startsWith(`${SCHEME}/`)) throw invalidArgument(`A file's URI looks like ${SCHEME}/memories/notes.md.`);
  try {
    return parsePath(decodeURIComponent(uri.slice(SCHEME.length)));
  } catch (error) {
    throw error instanceof URIError ? invalidArgument("In a URI, % is written as %25.") : error;
  }
}

/**
 * Walks the files depth first from just past `cursor`, so that a page costs its own directories and not the whole tree.
 */
async function* filesAfter(files: Files, directory: Path, cursor?: Path): AsyncGenerator<Entry> {
  try {
    // A link would show files twice, or lead round in a circle.
    if (realPathOf(files, directory) !== directory) return;
    let after: string | undefined = cursor && childToward(directory, cursor);
    if (after !== cursor) yield* filesAfter(files, after as Path, cursor);
    for (let more = true; more;) {
      const { entries, truncated } = await files.ls(directory, { after, limit: PAGE_SIZE + 1 });
      for (const entry of entries) {
        if (entry.type === "file") yield entry;
        else yield* filesAfter(files, entry.path as Path);
      }
      after = entries.at(-1)?.path;
      more = truncated && after !== undefined;
    }
  } catch (error) {
    if (!hasCode(error, "not_found", "not_directory", "denied", "missing_identity")) throw error;
  }
}

async function listPage(
  files: Files,
  cursor: string | undefined,
): Promise<{ resources: Resource[]; nextCursor?: string }> {
  const resources: Resource[] = [];
  for await (const { path, size, modifiedAt } of filesAfter(files, ROOT, cursor ? pathOf(cursor) : undefined)) {
    if (resources.length === PAGE_SIZE) return { resources, nextCursor: resources.at(-1)?.uri };
    const annotations = { lastModified: modifiedAt ?? undefined };
    resources.push({ uri: uriOf(path), name: nameOf(path as Path), title: path, size, annotations });
  }
  return { resources };
}

async function readResource(files: Files, uri: string): Promise<ReadResourceResult> {
  const path = pathOf(uri);
  if ((await files.stat(path)).size > MAX_RESOURCE_BYTES) {
    const hint = `A resource has at most ${MAX_RESOURCE_BYTES} bytes. The read_file tool reads it in pages.`;
    throw new CairnError("too_large", { path, hint });
  }
  try {
    return { contents: [{ uri, mimeType: mimeTypeOf(path, true), text: (await files.read(path)).text }] };
  } catch (error) {
    if (!hasCode(error, "not_text")) throw error;
    const blob = asBuffer(await files.readBytes(path)).toString("base64");
    return { contents: [{ uri, mimeType: mimeTypeOf(path, false), blob }] };
  }
}

function asMcpError(error: unknown): never {
  if (!(error instanceof CairnError)) throw error;
  const isOurs = hasCode(error, "unavailable", "corrupt");
  const { code, message } = error as CairnError;
  const rpcCode =
    code === "not_found" ? RESOURCE_NOT_FOUND : isOurs ? ErrorCode.InternalError : ErrorCode.InvalidParams;
  throw new McpError(rpcCode, message, { code });
}

/** The SDK's own resource helpers cannot page, so these are handlers of the protocol. */
export function serveResources(server: Server, files: Files): void {
  server.registerCapabilities({ resources: {} });
  server.setRequestHandler(ListResourcesRequestSchema, ({ params }) =>
    listPage(files, params?.cursor).catch(asMcpError),
  );
  server.setRequestHandler(ReadResourceRequestSchema, ({ params }) =>
    readResource(files, params.uri).catch(asMcpError),
  );
  server.setRequestHandler(ListResourceTemplatesRequestSchema, () => ({
    resourceTemplates: [{ uriTemplate: `${SCHEME}/{path}`, name: "file", description: "A file, by its path" }],
  }));
}
