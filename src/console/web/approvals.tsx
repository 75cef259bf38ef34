import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Approval } from "../protocol.ts";
import { call, type Query, useAction, useQuery } from "./api.ts";
import { Diff } from "./content/lines.tsx";
import { counted, identityOf, nameOf, visible } from "./format.ts";
import { fileLink, here, type Params } from "./location.ts";
import { Author, Back, Badge, Empty, Loaded, Notice, PathName, Problem, Tabs, Time } from "./parts/basics.tsx";
import { Icon } from "./parts/icon.tsx";
import { List, TwoLines } from "./parts/list.tsx";

export const POLL_MS = 2000;

function Decision({ id, status }: Approval): VNode {
  const [reason, setReason] = useState("");
  const action = useAction();
  const decide = (approve: boolean): Promise<void> => action.run(() => call("decide", { id, approve, reason }));
  return (
    <>
      <Problem error={action.error} />
      <footer class="form-footer">
        {status === "pending" && (
          <>
            <input
              aria-label="Reason"
              placeholder="Reason, for the journal and the agent"
              value={reason}
              onInput={(event) => setReason(event.currentTarget.value)}
            />
            <button type="button" class="reject" disabled={action.busy} onClick={() => decide(false)}>
              <Icon name="close" /> Reject
            </button>
          </>
        )}
        <button type="button" class="primary" disabled={action.busy} onClick={() => decide(true)}>
          <Icon name="check" /> {status === "pending" ? "Approve" : "Try to apply it now"}
        </button>
      </footer>
    </>
  );
}

function Outcome({ status, by = "", reason }: Approval): VNode | null {
  const decided = `by ${visible(by)}${reason ? `: ${visible(reason)}` : "."}`;
  if (status === "applied") return <Notice tone="good">Approved and applied {decided}</Notice>;
  if (status === "rejected") return <Notice tone="plain">Rejected {decided}</Notice>;
  if (status === "stale") return <Notice tone="warn">Not applied: the file changed while this request waited.</Notice>;
  if (status === "approved") return <Notice tone="info">Waiting for its run to resume. Approved {decided}</Notice>;
  return null;
}

function Request(request: Approval & { diff: string }): VNode {
  const { path, paths, status, operation, context, requestedAt, diff } = request;
  return (
    <>
      <header class="heading">
        <Back href={here({ id: undefined })} />
        <h2>
          <PathName path={path} />
        </h2>
        <p class="meta">
          <Badge word={status} />
          <span>
            {operation}
            {paths.length > 1 && ` of ${counted(paths.length, "file")}`}
          </span>
          <Time at={requestedAt} />
          <Author context={context} />
          <a href={fileLink(context, path)}>See the files</a>
        </p>
      </header>
      <Outcome {...request} />
      <div class="scroll padded">
        <Diff diff={diff} />
      </div>
      {(status === "pending" || status === "approved") && <Decision {...request} />}
    </>
  );
}

function RequestPane({ id, isWaiting }: { id: string; isWaiting: boolean }): VNode {
  // It follows the request for as long as it is in the inbox, and loads once more when it leaves.
  const query = useQuery("approval", { id }, { everyMs: isWaiting ? POLL_MS : undefined });
  return (
    <section class="pane">
      <Loaded query={query}>{(request) => <Request {...request} />}</Loaded>
    </section>
  );
}

export function ApprovalsPage({ params, inbox }: { params: Params; inbox: Query<Approval[]> }): VNode {
  const { id } = params;
  const decided = params.show === "decided";
  const past = useQuery("approvals", decided ? { decided } : undefined);
  const tabs = [
    ["waiting", `Waiting ${inbox.data?.length ?? ""}`],
    ["decided", "Decided"],
  ] as const;
  return (
    <div class="panes">
      <section class="pane side">
        <Tabs tabs={tabs} current={decided ? "decided" : "waiting"} href={(name) => here({ show: name })} />
        <Loaded query={decided ? past : inbox}>
          {(requests) =>
            requests.length === 0 ? (
              <Empty icon="check" title={decided ? "No decisions yet" : "Nothing is waiting"}>
                A change under an <code>ask</code> rule appears here by itself.
              </Empty>
            ) : (
              <List
                label="Requests"
                rows={requests}
                rowHeight={52}
                selected={requests.findIndex((request) => request.id === id)}
                href={(request) => here({ id: request.id })}
                render={({ path, context, requestedAt, status }) => (
                  <TwoLines
                    title={visible(nameOf(path))}
                    aside={status === "pending" ? <Time at={requestedAt} /> : <Badge word={status} />}
                  >
                    {identityOf(context)}
                  </TwoLines>
                )}
              />
            )
          }
        </Loaded>
      </section>
      {id ? (
        <RequestPane key={id} id={id} isWaiting={inbox.data?.some((request) => request.id === id) ?? false} />
      ) : (
        <section class="pane idle">
          <Empty icon="inbox" title="Choose a request">
            Approving applies exactly the change that you are shown.
          </Empty>
        </section>
      )}
    </div>
  );
}
