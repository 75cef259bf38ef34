import { jsonFilesEngine } from "cairnfs/engines";
import { testEngine } from "cairnfs/testing";
import { scratchFolder } from "../support/scratch.ts";

testEngine("JSON files", () => jsonFilesEngine({ folder: scratchFolder() }));
