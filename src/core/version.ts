import { lazyModule } from "./lazy.ts";

const manifest = lazyModule<{ version: string }>("../../package.json");

export const packageVersion = (): string => manifest().version;
