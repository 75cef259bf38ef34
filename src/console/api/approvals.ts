import { z } from "zod";
import type { ApprovalRequest } from "../../workspace/approvals/approvals.ts";
import type { Approval } from "../protocol.ts";
import type { Handlers } from "./operator-session.ts";

const withoutDiff = ({ diff: _, ...request }: ApprovalRequest): Approval => request;

export const approvalHandlers: Handlers<"approvals" | "approval" | "decide"> = {
  approvals: {
    input: z.object({ decided: z.boolean() }),
    async run({ workspace: { approvals } }, { decided }) {
      if (!decided) return (await approvals.list()).map(withoutDiff);
      const requests = await approvals.list({ status: "all" });
      return requests
        .filter(({ status }) => status !== "pending")
        .reverse()
        .map(withoutDiff);
    },
  },
  approval: { input: z.object({ id: z.string() }), run: (session, { id }) => session.workspace.approvals.get(id) },
  decide: {
    input: z.object({ id: z.string(), approve: z.boolean(), reason: z.string() }),
    async run({ workspace: { approvals }, operator }, { id, approve, reason }) {
      const decision = { by: operator, reason: reason.trim() || undefined };
      return withoutDiff(await (approve ? approvals.approve(id, decision) : approvals.reject(id, decision)));
    },
  },
};
