export { type CopyOptions, type CopyProgress, type CopyReport, copyStore, type SkippedSpace } from "./copy.ts";
export {
  IMPORT_FORMATS,
  type ImportFormat,
  type ImportFromOptions,
  type ImportResult,
  importExport,
  importFrom,
  importJavaStore,
  importLangGraph,
  type LangGraphOptions,
} from "./importers.ts";
export type { ImportOptions, ImportReport, SkippedItem } from "./items.ts";
export type { StoreOrUrl } from "./stores.ts";
