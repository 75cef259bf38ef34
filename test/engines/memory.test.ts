import { testEngine } from "cairnfs/testing";
import { memoryEngine } from "../../src/engines/memory.ts";

testEngine("memory", memoryEngine);
