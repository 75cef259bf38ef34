// Made-up customers and alerts, and what the scripted model does with them.
import { readFileSync } from "node:fs";
import type { Workspace } from "cairnfs";
import type { ToolCall, Turn } from "../support/scripted-model.ts";

export interface Alert {
  tenantId: string;
  site: string;
  device: string;
  eventId: string;
  confidence: number;
}

export const ALERTS: Alert[] = [
  { tenantId: "acme", site: "north-yard", device: "cam-07", eventId: "evt-1042", confidence: 0.62 },
  { tenantId: "globex", site: "dock", device: "cam-02", eventId: "evt-2210", confidence: 0.91 },
];

export const POLICY = "/policies/intrusion.md";
export const policyText = (threshold: number): string =>
  `# Intrusion\n\nSend a guard when confidence is ${threshold} or more.\n`;

const siteFolder = ({ tenantId, site }: Alert): string => `/tenants/${tenantId}/sites/${site}`;
export const eventFolder = (alert: Alert): string => `${siteFolder(alert)}/events/2027-01-02/${alert.eventId}`;
export const requestFor = (alert: Alert): string =>
  `Handle the alert in ${eventFolder(alert)} as ${POLICY} says. Write timeline.md, investigation.md, evidence.md and action-log.md there, add a line to /audit/alerts.log, then write final-report.md.`;

/** What the monitoring system files before the agent is called. */
export async function fileAlert(workspace: Workspace, alert: Alert): Promise<void> {
  const host = workspace.admin({ tenantId: alert.tenantId, userId: "monitoring" });
  await host.write(
    `${siteFolder(alert)}/devices/${alert.device}/device.json`,
    JSON.stringify({ facing: "perimeter fence", nightVision: true }, null, 2),
  );
  await host.write(`${eventFolder(alert)}/raw-alert.json`, JSON.stringify({ ...alert, kind: "person" }, null, 2));
  await host.write(`${eventFolder(alert)}/screenshot.png`, readFileSync(new URL("screenshot.png", import.meta.url)));
}

export function scriptFor(alert: Alert): Turn[] {
  const folder = eventFolder(alert);
  const read = (file_path: string): ToolCall => ["read_file", { file_path }];
  const write = (file_path: string, content: string): ToolCall => [
    "write_file",
    { file_path, content: `${content}\n` },
  ];
  const verdict = alert.confidence >= 0.8 ? "Guard sent" : "No guard sent";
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
    "Done.",
  ];
}
