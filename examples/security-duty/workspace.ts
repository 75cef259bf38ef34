import { CompositeBackend, StateBackend, type Store, StoreBackend, Workspace } from "cairnfs";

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
