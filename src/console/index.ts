export { DEMO_CONTEXT, openDemoWorkspace } from "./demo/demo.ts";
export * as securityDuty from "./demo/security-duty.ts";
export { type ConsoleOptions, type RunningConsole, startConsole } from "./server.ts";
