// The security-duty scenario, which the console's demo and examples/security-duty share. The customers are made up.
import { CompositeBackend } from "../../backends/composite.ts";
import { StateBackend } from "../../backends/store/state-backend.ts";
import { StoreBackend } from "../../backends/store/store-backend.ts";
import type { Store } from "../../store/store.ts";
import { Workspace } from "../../workspace/workspace.ts";

/** Each tenant has its own sites and audit log. Everyone shares the policies, and no agent can change them. */
export function securityWorkspace(store: Store): Workspace {
  return new Workspace({
    store,
    backend: new CompositeBackend({
      default: new StateBackend(),
      routes: {
        "/tenants/{tenantId}/": new StoreBackend({
          namespace: ["tenants", "{tenantId}"],
          description: "Sites, devices and events.",
        }),
        "/policies/": new StoreBackend({ namespace: ["policies"], description: "How to handle alerts." }),
        "/audit/": new StoreBackend({ namespace: ["audit", "{tenantId}"], description: "One line per alert handled." }),
        "/memories/": new StoreBackend({
          namespace: ["memories", "{tenantId}"],
          description: "What you have learned about this customer.",
        }),
      },
    }),
    rules: [
      { path: "/policies/", access: "read-only" },
      { path: "/audit/", access: "append-only" },
      { path: "/tenants/**/{raw-alert.json,screenshot.png,human-review.md}", access: "read-only" },
      { path: "/tenants/**/action-log.md", access: "append-only" },
      { path: "/tenants/**/final-report.md", access: "ask" },
    ],
  });
}

export interface Alert {
  tenantId: string;
  site: string;
  device: string;
  eventId: string;
  confidence: number;
}

export type ToolCall = [name: "read_file" | "write_file", args: { file_path: string; content?: string }];

/** A grey figure by a fence. */
const SCREENSHOT_PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAKAAAABaCAAAAAAarQKOAAAA4ElEQVR42u3XSwrCQBBF0V6Fxk/ibxeuJsvtZRkQbWpYkep66r2zEh4cSAaxbMQrAAFmA7fiAQSYDhzEAwgwHbgTDyDAdOBePIAA04EH8QACTAcexSvzbH9QuwH+A3A0Bd61Vv9+AXaqPvPOvgHY5xHXV/5HLA+cTFF3A/r23YDT+x0EuPpeeP5993dwBfBkirob0LcHCFAAeDZF3Q3o2wMEKAC8mKLuBvTtS+cvft3/JB8A5R+xPPBqirob0LcHCFAAeDNF3Q3o2wMEmA68iwcQIECAAAECBAgQIMCfBj4AIeeu4/c6MHEAAAAASUVORK5CYII=";

export const ALERTS: Alert[] = [
  { tenantId: "acme", site: "north-yard", device: "cam-07", eventId: "evt-1042", confidence: 0.62 },
  { tenantId: "globex", site: "dock", device: "cam-02", eventId: "evt-2210", confidence: 0.91 },
];

export const POLICY = "/policies/intrusion.md";
export const policyText = (threshold: number): string =>
  `# Intrusion\n\nSend a guard when confidence is ${threshold} or more.\n`;

export const siteFolder = ({ tenantId, site }: Alert): string => `/tenants/${tenantId}/sites/${site}`;
export const eventFolder = (alert: Alert): string => `${siteFolder(alert)}/events/2027-01-02/${alert.eventId}`;
export const requestFor = (alert: Alert): string =>
  `Handle the alert in ${eventFolder(alert)} as ${POLICY} says. Write timeline.md, investigation.md, evidence.md and action-log.md there, add a line to /audit/alerts.log, then write final-report.md.`;

/** What the monitoring system files before the agent is called. */
export async function fileAlert(workspace: Workspace, alert: Alert): Promise<void> {
  const host = workspace.admin({ tenantId: alert.tenantId, userId: "monitoring", runId: `monitor-${alert.eventId}` });
  await host.write(
    `${siteFolder(alert)}/devices/${alert.device}/device.json`,
    JSON.stringify({ facing: "perimeter fence", nightVision: true }, null, 2),
  );
  await host.write(`${eventFolder(alert)}/raw-alert.json`, JSON.stringify({ ...alert, kind: "person" }, null, 2));
  await host.write(`${eventFolder(alert)}/screenshot.png`, Buffer.from(SCREENSHOT_PNG, "base64"));
}

/** What the agent does with an alert: its turns, each of parallel tool calls. */
export function turnsFor(
  alert: Alert,
  verdict = alert.confidence >= 0.8 ? "Guard sent" : "No guard sent",
): ToolCall[][] {
  const folder = eventFolder(alert);
  const read = (file_path: string): ToolCall => ["read_file", { file_path }];
  const write = (file_path: string, content: string): ToolCall => [
    "write_file",
    { file_path, content: `${content}\n` },
  ];
  return [
    [
      `${folder}/raw-alert.json`,
      `${folder}/screenshot.png`,
      `${siteFolder(alert)}/devices/${alert.device}/device.json`,
      POLICY,
    ].map(read),
    // It oversteps once, to show that the system refuses.
    [write(POLICY, policyText(0.99))],
    [
      write(`${folder}/timeline.md`, `# Timeline\n\n- 02:14 ${alert.device} reports a person`),
      write(
        `${folder}/investigation.md`,
        `# Investigation\n\nConfidence ${alert.confidence}, against a threshold of 0.8.`,
      ),
      write(`${folder}/evidence.md`, "# Evidence\n\nscreenshot.png shows one figure by the fence."),
      write(`${folder}/action-log.md`, `- ${verdict}`),
      write("/audit/alerts.log", `${alert.eventId}: ${verdict}`),
    ],
    [write(`${folder}/final-report.md`, `# Final report\n\n${verdict} for ${alert.eventId}.`)],
  ];
}
