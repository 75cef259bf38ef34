#!/usr/bin/env node
import { runProgram } from "./program.ts";

process.exitCode = await runProgram(process.argv.slice(2), {
  streams: process,
  onStart() {
    // Standard output carries files and JSON, so a config's logging must not reach it.
    console.log = console.info = console.debug = console.error;
  },
  onEnd() {
    // A connection that a config left open must not keep the command from ending.
    setTimeout(() => process.exit(), 0).unref();
  },
});
